# Scenes and data augmentation for the default model. Shares are of the scenes.
defaults:
  - /scenes: training  # `variety.scenes=null` trains on the clips as they are
  - _self_

speech: ${data.root}/speech/train.jsonl  # audio alone, for voices that the corpus lacks
speech_share: 0.2
speech_valid_share: 0.05  # of its speakers, which are kept for validation
fresh_share: 1.0  # with data.fixed_mixtures: the scenes that repeat get new noise

# Registered augmentations, drawn independently and applied in this order. Each has its share, or
# its options, such as `blurred: {share: 0.1, sigma_pixels: [1, 3]}`. `avste parts` lists them.
audio:  # these change the target, and repeat with data.fixed_mixtures
  time_shift: 0.0  # for a small corpus
  mute: 0.05
  room: {share: 0.0, manifest: "${data.root}/rooms/train.jsonl"}  # impulse responses
  synthetic_room: 0.25
  microphone: 0.5
  hum: 0.4
  faint_noise: {share: 0.0, manifest: "${data.root}/noise/train.jsonl"}
  compressor: 0.2
  level: {share: 0.7}
noise:
  synthetic_noise: 0.12
  second_noise: {share: 0.0, manifest: "${data.root}/noise/train.jsonl"}
  mild_noise: {share: 0.1, max_db: 6}
  noise_burst: 0.15
  clipping: 0.05
video:
  simulated_cue: 0.0  # for the `lips` front end, in clips without video
  missed_speech: 0.0  # in that cue
  other: 0.02
  slight_motion: 0.2
  pose: 0.8
  light: 0.8
  slow_camera: 0.1
  lost: 0.03
  frozen: 0.02
  covered: 0.02
  blurred: 0.02
  shifted: {share: 0.85, max_frames: 3}
  missing: 0.15
  crop_flip: 1.0
