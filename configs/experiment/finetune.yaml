# @package _global_
# The general model, adapted to a few minutes of one person's video. docs/training.md has the steps.
defaults:
  - override /model: init
  - override /trainer: small
  - override /data: own
  - override /noise: no_corpus  # or small_corpus, or own

init: general
data:
  valid: null  # trainer.valid_share of the training clips
  memory_mb: 1200
loss:
  terms:
    first_guess: {weight: 0.0}
    lip_cue: {weight: 1.0}
variety:
  speech: null
  speech_share: 0.0
  scenes:
    seconds: [4, 4, 4, 8]
    count: 8
  noise:
    synthetic_noise: 0.4
    mild_noise: {share: 0.0}  # it is too like a hum, which must pass
  features:
    audio_dropout: 0.0
trainer:
  steps: 600
  batch_frames: 800
  piece_s: 6
  learning_rate: 5e-4
  weight_decay: 0.0
  warmup_steps: 20
  schedule: wsd
  decay: linear
  mimi_share: 0.03
  full_lookahead_share: 0.8
  valid_every_steps: 200
  valid_mixtures: 4
  valid_share: 0.1
  valid_at_start: true  # so the best checkpoint is never worse there than the general model
