# For size=small from random weights.
defaults: [paper, _self_]
steps: 800
batch_frames: 1200
learning_rate: 2e-3
warmup_steps: 100
decay_steps: null
weight_decay: 0.1
mimi_share: 0.15  # on a CPU, Mimi costs six times as much as the model
valid_every_steps: 200
valid_mixtures: 4
save_every_minutes: 2
