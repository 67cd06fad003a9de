# Data augmentation for model=restoring, on clips as they are. avste.yaml explains the sections.
speech: ${data.root}/speech/train.jsonl  # audio alone, for voices that the corpus lacks
speech_share: 0.2
speech_valid_share: 0.05  # of its recordings, which are kept for validation
fresh_share: 0.6  # only the filterbanks get the new noise, since Mimi encodes the mixture
audio:  # these repeat with data.fixed_mixtures
  speed: 0.0
  quiet: 0.15
  mild_noise: 0.1
  noise_burst: 0.1
video:
  other: 0.03
  lost: 0.03
  frozen: 0.02
  covered: 0.02
  blurred: 0.01
  shifted: 0.02
  missing: 0.25
  crop_flip: 1.0
