# Soft-CA: attention to Mimi's expected token embedding.
name: soft
options: {}  # `avste parts` lists them
