# @package _global_
# The training that `avste demo` does. Its one drawn face and its clean voice need no augmentation.
defaults:
  - small
  - override /variety: paper
  - _self_

size:
  layers: 2
model:
  mask: {options: {channels: 16, width: 128}}
data:
  fixed_mixtures: 1
variety:
  fresh_share: 1.0  # only the clean speech repeats
trainer:
  steps: 400
  batch_frames: 720
  mimi_share: 0.08
  optimizer: muon
  decay: linear
  warmup_steps: 30
  valid_every_steps: 200
  valid_mixtures: 2
