defaults:
  - common
  - data: lrs3
  - noise: ${data}
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

split: test
copies: null  # draw this many mixtures of each clip as training does; 1 for split=train
conditions:
  clean: true
  sources: null  # all that have a manifest for the split
  snr_db: [10, 5, 0, -5, -10]
