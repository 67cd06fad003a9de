# The paper's first stage (section 4.2): AudioSet's non-speech sounds, or one clip of its speech.
defaults: [own, _self_]
sources:
  noise:
    train: ${data.root}/audioset/noise_train.jsonl
    test: ${data.root}/audioset/noise_test.jsonl
  talkers:
    share: 0.4
    train: ${data.root}/audioset/speech_train.jsonl
    test: ${data.root}/audioset/speech_test.jsonl
    max_clips: 1
  same_corpus:
    share: 0.0
