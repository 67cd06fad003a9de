# The paper's second stage: one to four other speakers of the corpus replace AudioSet's speech.
defaults: [lrs3, _self_]
sources:
  talkers:
    share: 0.0
  same_corpus:
    share: 0.4
