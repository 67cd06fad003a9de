defaults:
  - common
  - _self_
  - model: paper
  - size: large
  - fusion: gated
  - data: lrs3
  - noise: ${data}
  - trainer: paper
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

init: null  # a checkpoint to start from: ours, the authors' or AV-HuBERT's
device: auto
