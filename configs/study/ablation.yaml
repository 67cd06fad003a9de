# avste study ablation
title: Fusion and look-ahead on GRID
train:
  experiment: small
  model: paper
  data: grid
  noise.seed: 0  # all seeds train on the same mixtures, so Mimi encodes them once
grid:
  fusion: {Soft-CA: soft, Soft-CA + NAM: gated}
  model.lookahead_frames: {causal: 0, 4 frames: 4}
seeds: [1, 2, 3]
tests:
  GRID: {kind: tokens}
metrics: [accuracy, accuracy_in_words]
reference: Soft-CA + NAM, 4 frames
