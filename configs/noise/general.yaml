# For experiment=general. Every corpus of targets also interferes, so that no voice is always wanted.
defaults: [own, _self_]
sources:
  noise: {share: 0.32, max_clips: 2}
  more_noise: {share: 0.06, train: "${data.root}/noise_more/all.jsonl", max_clips: 2}
  talkers: {share: 0.08}
  readers: {share: 0.1, train: "${data.root}/librispeech/all.jsonl", max_clips: 4}
  one_reader: {share: 0.16, train: "${data.root}/librispeech/all.jsonl"}
  learners: {share: 0.04, train: "${data.root}/speechocean/all.jsonl", max_clips: 3}
  same_corpus: {share: 0.04, max_clips: 2}
