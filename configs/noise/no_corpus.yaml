# For experiment=finetune without any recorded noise: other moments of the corpus itself, which the
# augmentation `synthetic_noise` replaces in its share of the scenes.
seed: ${seed}
clean_share: 0.2
min_snr_db: -10
max_snr_db: 10
sources:
  same_corpus: {share: 0.8, train: "${data.train}", max_clips: 2}
