# @package _global_
# The general model's head, on Mimi's output for the third stage's masked audio.
defaults: [general_stage2, _self_]

init: runs/general_stage3/last.safetensors
output: runs/general_stage4
seed: 2
model:
  mask: {options: {pass_probability: 0.05}}  # at 0.1, it masked a clean validation clip
  head: {name: correcting, options: {first_guess: false}}  # the lip cue says nothing of the words
loss:
  terms:
    spectrum: {weight: 0.0}
    envelope: {weight: 0.0}
    pass_gate: {weight: 0.0}
    lip_cue: {weight: 0.0}
    token: {weight: 1.0}
    latent: {weight: 20.0}
noise:  # Mimi is slow, so little time goes to clean speech and pauses, where there is less to learn
  clean_share: 0.1
  sources:
    readers: {share: 0.2}
variety:
  scenes: {seconds: [4, 4, 8], pause_share: 0.3, opening_pause_share: 0.05}
trainer:
  steps: 1500
  batch_frames: 400
  optimizer: adamw
  learning_rate: 1.2e-3
  warmup_steps: 10
  mimi_share: 1.0
  freeze_encoder: true
  freeze_mask: true
  valid_every_steps: 1500
