# @package _global_
# The general model's mask learns to pass what is in doubt, so that it loses less of the user's speech.
defaults: [general_stage2, _self_]

init: runs/general_stage2/last.safetensors
output: runs/general_stage3
seed: 3
loss:
  terms:
    spectrum: {lost_weight: 2.5}
    envelope: {weight: 2.5}
trainer:
  steps: 5000
  learning_rate: 1e-3
  valid_every_steps: 5000
