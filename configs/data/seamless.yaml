# Out of domain, for evaluation only: see data_prep/seamless.md.
root: data
train: null
valid: null
test: ${data.root}/seamless/test.jsonl
fixed_mixtures: null
memory_mb: 0
