# Soft-CA: attention to Mimi's expected token embedding.
defaults: [gated, _self_]
name: soft
