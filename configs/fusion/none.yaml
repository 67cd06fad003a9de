# S-AVH: the streaming encoder alone.
defaults: [gated, _self_]
name: none
