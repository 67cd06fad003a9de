# @package _global_
defaults:
  - /common
  - /data: dialogues
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

data:  # any manifests of the agent's speech
  train: ${data.dialogues}/voice_train.jsonl
  valid: ${data.dialogues}/voice_valid.jsonl
  test: ${data.dialogues}/voice_test.jsonl
codebooks: 4
whisper: null  # adds word errors to the comparison with the stock decoder
mel_windows: [256, 1024, 2048]  # the loss's resolutions, in samples
mel_bands: [24, 80, 160]
mel_floor: 1e-3  # added to each magnitude, so that errors far below speech do not count

trainer:
  steps: 300
  batch_frames: 200  # of 40 ms
  max_clip_frames: 500
  learning_rate: 1e-4
  warmup_steps: 20
  schedule: warmup_decay  # or wsd; ../trainer/paper.yaml explains the trainer's options
  decay_steps: null
  beta1: 0.8
  beta2: 0.99
  clip_norm: 1.0
  precision: auto
  valid_every_steps: 50
  valid_at_start: false
  best_metric: loss
  keep_last: 0
  keep_best: 0
  micro_batch_frames: null
  workers: null
  save_every_minutes: 10
  extendable: true
  audio_samples: 3
  trackers: []
  tracker_project: avste
device: auto
accept_other_code: false  # true keeps a finished run although the code has changed since
