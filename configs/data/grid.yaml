# The GRID benchmark: see data_prep/grid.md.
root: data
train: ${data.root}/grid/train.jsonl
valid: ${data.root}/grid/valid.jsonl
test: ${data.root}/grid/test.jsonl
fixed_mixtures: 6  # on a CPU, Mimi on fresh mixtures would cost more than the model
memory_mb: 1200
