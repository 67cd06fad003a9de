# A variant without a mask. Its head regresses the acoustic codes of a speaker that it knows.
# paper.yaml explains the options that all models have.
defaults:
  - _self_
  - override /loss@_global_.loss: restoring
  - override /variety@_global_.variety: restoring
  - override /variety/features@_global_.variety.features: restoring

size: ${size}
video: {name: resnet, options: {}}
mask: null
fusion: ${fusion}
head: {name: restoring, options: {}}
without: []  # components of the head to leave out: keep_gate, face_check
logits: distance
mimi_input: true
modalities: both
lookahead_frames: 3  # 147 ms, with the filterbank's window and the resampler
lookahead_scope: readout
any_lookahead: true
readout_delay_frames: 0
past_frames: 25
centred: false
dropout: 0.1
layerdrop: 0.1
