# @package _global_
# The general model's mask and lip cue, which train without Mimi. scripts/general.sh runs it.
defaults:
  - override /size: small
  - override /trainer: small
  - override /data: grid_speakers
  - override /noise: general

init: runs/general_stage1/last.safetensors
output: runs/general_stage2
seed: 1  # each stage draws its own scenes
size: {layers: 1, width: 128, ffn_width: 384}
model:
  video: {name: lips}
  head: {name: token}  # it takes no part yet
  dropout: 0.0
  layerdrop: 0.0
loss:
  terms:
    first_guess: {weight: 0.0}
    token: {weight: 0.0}
    latent: {weight: 0.0}
    lip_cue: {weight: 1.0}
variety:
  speech_share: 0.1
  scenes:
    count: 8
    corpora:
      grid: {share: 0.06, train: "${data.root}/grid/train.jsonl", valid: "${data.root}/grid/valid.jsonl"}
      librispeech: {share: 0.58, train: "${data.root}/librispeech/all.jsonl"}
      speechocean: {share: 0.14, train: "${data.root}/speechocean/all.jsonl"}
  audio:
    room: {share: 0.25}
    faint_noise: {share: 0.15}
    level: {dbfs: [-62, -10]}
  noise:
    second_noise: {share: 0.1}
    mild_noise: {share: 0.0}  # it is too like a hum, which must pass
  video:
    simulated_cue: {share: 1.0, loudness_correlation: [-0.1, 0.6]}  # 0.2 on LRS3's valid clips
    missed_speech: 0.25
    slight_motion: 0.35
    blurred: {share: 0.25, sigma_pixels: [0.5, 3]}
  features:
    audio_dropout: 0.0
trainer:
  steps: 11000
  batch_frames: 1200
  optimizer: muon
  learning_rate: 1.5e-3
  weight_decay: 0.02
  decay: linear
  final_fraction: 0.02
  mimi_share: 0.0
  full_lookahead_share: 0.8
  valid_every_steps: 11000
  valid_mixtures: 1
