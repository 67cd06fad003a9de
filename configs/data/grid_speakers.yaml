# Further GRID speakers, split by speaker: see data_prep/general.md.
root: data
train: ${data.root}/grid_speakers/train.jsonl
valid: ${data.root}/grid_speakers/valid.jsonl
test: ${data.root}/grid_speakers/test.jsonl
fixed_mixtures: null
memory_mb: 4000
