# Hard-CA: attention to the embedding of Mimi's best token.
name: hard
options: {}  # `avste parts` lists them
