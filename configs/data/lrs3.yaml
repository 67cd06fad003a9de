# See data_prep/lrs3.md.
root: data
train: ${data.root}/lrs3/train.jsonl
valid: ${data.root}/lrs3/valid.jsonl
test: ${data.root}/lrs3/test.jsonl
fixed_mixtures: null
memory_mb: 0
