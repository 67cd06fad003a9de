defaults:
  - common
  - conditions
  - data: lrs3
  - noise: ${config_or:noise,${data},own}
  - scenes: null  # calls or stream joins the clips into scenes
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null
enhanced: null  # in place of a checkpoint: a folder of any waveform enhancer's output
name: null  # of the model in tables
lookahead_ms: null  # the longest that the model was trained for
restore_acoustic: true
precision: fp32
# Augmentations for every clip: a name, such as video=missing, or names with their options.
audio: intact
video: intact
draws: 1  # mixtures of each clip in each condition
metrics: null  # the command's own; or a list of those that `avste parts` shows
split: test
clips: null  # only this many, spread evenly
protocol: ours  # or authors
whisper: null  # openai/whisper-large-v3, or under the authors' protocol openai/whisper-base.en
language: en  # of the speech, for `eval wer`
examples: 1  # clips of each noise source that are kept for the report
device: auto
accept_other_code: false  # true keeps finished results although the code has changed since
batch_frames: 2000
workers: null
