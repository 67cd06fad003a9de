# The default: it keeps Mimi's codes where the input is clean, and restores all eight codebooks.
# paper.yaml explains the options that both models have.
size: ${size}
video: {name: resnet, options: {}}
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
