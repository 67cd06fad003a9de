defaults:
  - common
  - conditions
  - data: lrs3
  - noise: ${data}
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: ???
name: null  # of the model in tables
lookahead_ms: null  # the longest that the model was trained for
restore_acoustic: true
precision: fp32
video: intact  # or missing, lost, frozen, covered, blurred, shifted, other
split: test
clips: null  # only this many, spread evenly
protocol: ours  # or authors
whisper: null  # openai/whisper-large-v3, or under the authors' protocol openai/whisper-base.en
examples: 1  # clips kept for the report
device: auto
batch_frames: 2000
workers: null
