# Hard-CA: attention to the embedding of Mimi's best token.
defaults: [gated, _self_]
name: hard
