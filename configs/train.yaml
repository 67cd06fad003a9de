defaults:
  - common
  - _self_
  - size: large
  - fusion: none  # these four are the default model's; another model's file can override them
  - loss: avste
  - variety: avste
  - variety/features: avste
  - model: avste
  - data: lrs3
  - noise: ${config_or:noise,${data},own}  # the one named like the data, if there is one
  - trainer: paper
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

init: null  # a checkpoint to start from: ours, the authors', AV-HuBERT's, or `general`
device: auto
accept_other_code: false  # true keeps a finished run although the code has changed since
