# @package _global_
# The run behind the authors' avste.pt.
defaults:
  - override /model: paper

init: checkpoints/large_vox_iter5.pt
output: runs/lrs3_stage1
