# @package _global_
# The training that `avste demo` does.
defaults: [small, _self_]

size:
  layers: 2
data:
  fixed_mixtures: 4
trainer:
  steps: 400
  batch_frames: 960
  warmup_steps: 50
  valid_every_steps: 100
  valid_mixtures: 2
