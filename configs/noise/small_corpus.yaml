# The same, with one folder of any noise and talkers from `avste prepare audio`.
defaults: [no_corpus, _self_]
sources:
  noise: {share: 0.55, train: "${data.root}/noise/all.jsonl", max_clips: 2}
  same_corpus: {share: 0.25}
