# What the studies of the paper's tables share: its model, its protocol and their runs' folder.
output: runs/paper
train: {model: paper}
eval: {protocol: authors}
corpora:
  lrs3:
    train: {experiment: lrs3_stage1, data: lrs3}
  # Small corpora repeat their mixtures. With one seed for those, Mimi encodes them once for all runs.
  grid:
    train: {experiment: small, data: grid, noise.seed: 0}
  own:
    train: {experiment: small, data: own, noise.seed: 0}
