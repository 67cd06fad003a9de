# The grid that `mix` and `eval` cover: clean, then each source at each SNR.
conditions:
  clean: true
  sources: null  # all that have a manifest for the split
  snr_db: [10, 5, 0, -5, -10]
