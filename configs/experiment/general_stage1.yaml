# @package _global_
# The start of the general model: the second stage's model, on plainer scenes and a plainer loss.
defaults: [general_stage2, _self_]

init: null
output: runs/general_stage1
seed: 0
loss:
  terms:
    envelope: {weight: 0.0}
    pass_gate: {worst_step_weight: 0.0}
    lip_cue: {speaking_weight: 1.0}
variety:
  audio:
    room: {share: 0.3}
    synthetic_room: 0.0
    compressor: 0.0
    level: {dbfs: [-55, -10]}
  noise:
    synthetic_noise: 0.0
    mild_noise: {share: 0.1}
  video:
    simulated_cue: {loudness_correlation: [0.0, 0.85]}
    missed_speech: 0.0
    slight_motion: 0.0
    slow_camera: 0.0
    blurred: {share: 0.02, sigma_pixels: [2, 8]}
trainer:
  steps: 12000
  learning_rate: 2.5e-3
  valid_every_steps: 12000
