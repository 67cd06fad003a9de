# What teaches a model to do no harm. Shares are of clips.
speech: ${data.root}/speech/train.jsonl  # audio alone, for voices that the corpus lacks
speech_share: 0.2
quiet_share: 0.15  # 6, 12 or 18 dB down
mild_share: 0.1  # of noisy clips: up to 20 dB less noise
burst_share: 0.1  # of noisy clips: the noise starts or stops
video:
  missing: 0.12
  lost: 0.04
  frozen: 0.03
  covered: 0.03
  blurred: 0.02
  shifted: 0.04
  other: 0.05
