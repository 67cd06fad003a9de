# Equations 2 to 8 of the paper.
name: paper
size: ${size}
fusion: ${fusion}
logits: cosine  # cosine, distance or release
modalities: both  # both, audio or video
lookahead_frames: 4  # of 40 ms; null is unbounded
lookahead_scope: layer  # layer: in each, so they add up; total: once
centred: false  # true keeps AV-HuBERT's convolutions, which see the future
dropout: 0.1
layerdrop: 0.1
