# Equations 2 to 8 of the paper. `avste parts` lists the parts and their options.
defaults:
  - _self_
  - override /fusion@_global_.fusion: gated
  - override /loss@_global_.loss: paper
  - override /variety@_global_.variety: paper
  - override /variety/features@_global_.variety.features: paper

size: ${size}
video: {name: resnet, options: {}}
mask: null  # Mimi encodes the noisy audio
fusion: ${fusion}
head: {name: token, options: {}}
logits: cosine  # how they are derived from Mimi's latent: cosine, distance or release
mimi_input: false  # true also gives the encoder Mimi's latents
modalities: both  # both, audio or video
lookahead_frames: 4  # of 40 ms; null is unbounded
lookahead_scope: layer  # layer: in each, so they add up; total: in the first; readout: after all
any_lookahead: false  # true also trains each shorter one, to be chosen at load time
readout_delay_frames: 1  # token k is made of frames 2k - 1 and 2k; unused with scope readout
past_frames: null  # that each layer attends to; null is unbounded
centred: false  # true keeps AV-HuBERT's convolutions, which see the future
dropout: 0.1
layerdrop: 0.1
