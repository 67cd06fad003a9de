defaults:
  - common
  - _self_
  - model: avste
  - size: large
  - fusion: ${model}
  - data: lrs3
  - noise: ${data}
  - variety: ${model}
  - trainer: paper
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

init: null  # a checkpoint to start from: ours, the authors' or AV-HuBERT's
device: auto
