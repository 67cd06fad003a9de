# The default: a mask cleans the audio, Mimi encodes it, and the head corrects the semantic token.
# paper.yaml explains the options that all models have.
size: ${size}
video: {name: resnet, options: {}}
mask: {name: crn, options: {}}
fusion: ${fusion}
head: {name: correcting, options: {}}
logits: distance
mimi_input: false
modalities: both
lookahead_frames: 3  # 147 ms, with the filterbank's window and the resampler
lookahead_scope: readout
any_lookahead: true
readout_delay_frames: 0
past_frames: 25
centred: false
dropout: 0.1
layerdrop: 0.1
