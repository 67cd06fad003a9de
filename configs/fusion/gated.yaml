# Soft-CA + NAM, the paper's model: soft-token cross-attention and the entropy gate.
name: gated
heads: 4
embed_width: 256
temperature: 1.0
options: {}  # for a fusion of your own
