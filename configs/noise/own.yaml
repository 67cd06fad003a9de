# Folders of noise and of speech from `avste prepare audio`, and other clips of the corpus itself.
seed: ${seed}  # pin it to vary a run's seed over the same mixtures
clean_share: 0.2
min_snr_db: -10
max_snr_db: 10
silent_rms: 1e-4  # a quieter clip has no SNR, and a quieter stretch of noise is drawn again
sources:
  noise:
    share: 0.4
    train: ${data.root}/noise/train.jsonl
    valid: null  # the same as train
    test: ${data.root}/noise/test.jsonl
    min_clips: 1
    max_clips: 1
  talkers:
    share: 0.2
    train: ${data.root}/speech/train.jsonl
    valid: null
    test: ${data.root}/speech/test.jsonl
    min_clips: 1
    max_clips: 4
  same_corpus:
    share: 0.2
    train: ${data.train}
    valid: ${data.valid}
    test: ${data.test}
    min_clips: 1
    max_clips: 4
