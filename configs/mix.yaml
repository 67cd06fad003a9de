defaults:
  - common
  - conditions
  - data: lrs3
  - noise: ${config_or:noise,${data},own}
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

split: test
copies: null  # draw this many mixtures of each clip as training does; 1 for split=train
accept_other_code: false  # true keeps finished mixtures although the code has changed since
