# @package _global_
# A small model on your own corpus, on a CPU.
defaults:
  - override /size: small
  - override /trainer: small
  - override /data: own

model:
  layerdrop: 0.0  # four layers have none to spare
data:
  fixed_mixtures: 6
  memory_mb: 1200
