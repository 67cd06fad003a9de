# @package _global_
# The first stage of checkpoints/grid.safetensors; grid_voices is the second.
defaults:
  - override /size: small
  - override /trainer: small
  - override /data: grid

model:
  layerdrop: 0.0
data:
  fixed_mixtures: 8
trainer:
  steps: 4000
  learning_rate: 3e-3
  weight_decay: 0.15
  label_smoothing: 0.05
  valid_every_steps: 400
