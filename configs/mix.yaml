defaults:
  - common
  - conditions
  - data: lrs3
  - noise: ${data}
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

split: test
copies: null  # draw this many mixtures of each clip as training does; 1 for split=train
