# What `train`, `eval` and `mix` share. `null` for `output` names a folder after the overrides.
output: null
seed: 0

# Commands write into `output` alone, so Hydra's own folders and logs are off.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs/.sweeps/${now:%Y-%m-%d_%H-%M-%S}
  job:
    chdir: false
