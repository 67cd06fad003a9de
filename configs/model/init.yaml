# The model that the checkpoint in `init` holds. An override such as +model.dropout=0.1 changes it.
defaults:
  - _self_
  - override /size@_global_.size: null
  - override /fusion@_global_.fusion: null

from_init: true
