# @package _global_
# Our model at Large, from AV-HuBERT, in one stage with the paper's schedule.
init: checkpoints/large_vox_iter5.pt
output: runs/lrs3

model:
  past_frames: 50
noise:
  sources:
    talkers:
      share: 0.2
    same_corpus:
      share: 0.2
variety:
  speech: null  # LRS3 has thousands of voices of its own
  speech_share: 0.0
