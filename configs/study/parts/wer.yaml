# WER under the authors' protocol, and then against the true text.
eval:
  conditions.sources: [noise, talkers]
tests:
  authors' protocol: {kind: wer}
  true text: {kind: wer, eval: {protocol: ours}}
corpora:
  lrs3: {}
  grid: &small  # sized for a CPU
    eval: {clips: 30, conditions.snr_db: [10, 0, -10], whisper: openai/whisper-base}
  own: *small
