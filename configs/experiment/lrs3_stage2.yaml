# @package _global_
# The run behind the authors' avste_lrs3_interference.pt: the first stage's weights, a new optimiser.
defaults:
  - override /model: paper
  - override /noise: lrs3_stage2

init: runs/lrs3_stage1
output: runs/lrs3_stage2
trainer:
  epochs: 3
  learning_rate: 3e-5
  warmup_steps: 1000
  decay_steps: 15000
