# @package _global_
# The shipped model's second stage. With one speaker in the corpus, it learns to leave others alone.
defaults: [grid, _self_]

init: runs/grid/last.safetensors
variety:
  stranger_share: 0.12
trainer:
  steps: 490  # one pass over each fixed mixture
  learning_rate: 6e-4
  warmup_steps: 20
  valid_every_steps: 490
