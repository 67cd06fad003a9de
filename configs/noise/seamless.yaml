# The paper's out-of-domain test: AudioSet's non-speech sounds, or other Seamless speakers.
defaults: [lrs3_stage2, _self_]
sources:
  talkers:
    test: null
