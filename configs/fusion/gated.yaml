# Soft-CA + NAM, the paper's model: soft-token cross-attention and the entropy gate.
name: gated
options: {}  # `avste parts` lists them
