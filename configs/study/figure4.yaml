title: "Figure 4: accuracy at 0 dB against look-ahead, in each layer as in the paper, and in total"
extends: parts/paper.yaml
grid:
  model.lookahead_frames: {2 frames: 2, 4 frames: 4, 8 frames: 8}
  model.lookahead_scope: {in each layer: layer, in total: total}
variants:
  No look-ahead: {train: {model.lookahead_frames: 0}}
eval: {conditions.sources: [noise, talkers], conditions.snr_db: [0]}
reference: No look-ahead
