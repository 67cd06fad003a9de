# @package _global_
# The run that made checkpoints/grid.safetensors.
defaults:
  - override /size: small
  - override /trainer: small
  - override /data: grid

model:
  layerdrop: 0.0
