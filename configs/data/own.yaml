# Your corpus: see docs/data.md.
root: data
train: ${data.root}/own/train.jsonl
valid: ${data.root}/own/valid.jsonl
test: ${data.root}/own/test.jsonl
fixed_mixtures: null  # a number caches Mimi's work on that many mixtures of each clip
memory_mb: 0  # decoded clips kept per process
