# The paper's data augmentation: beyond its noise, only AV-HuBERT's crop and flip.
# avste.yaml explains the options.
speech: null
speech_share: 0.0
speech_valid_share: 0.05
fresh_share: 0.0
audio: {}
video:
  crop_flip: 1.0
