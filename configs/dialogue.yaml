defaults:
  - common
  - conditions
  - data: lrs3
  - noise: ${config_or:noise,${data},own}
  - judge
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

split: test
clips: 125  # of LRS3, the authors' own; otherwise drawn as they do, among clips of 3 to 10 s
ids: null  # or a file with an id on each line; or `draw`, to draw from LRS3 too
lead_in_tokens: 37  # of 80 ms
tail_tokens: 62
protocol: ours  # or authors, which gives the enhancer's tokens no delay

moshi: kyutai/moshiko-pytorch-bf16  # or a folder
checkpoint: null  # adds AV-STE + Moshi
lookahead_ms: null
restore_acoustic: true
enhanced: null  # a waveform enhancer's output for <output>/mixtures adds that system
personaplex:
  python: null  # its environment's interpreter adds PersonaPlex
  voice: NATF2.pt
  prompt: You enjoy having a good conversation.

recogniser: nvidia/parakeet-tdt-0.6b-v3
rules: paper  # or fdb

until: score  # or mix, generate, transcribe
examples: 3
batch_size: 8
device: auto
accept_other_code: false  # true keeps finished results although the code has changed since
