#!/usr/bin/env bash
# Trains the general model, and leaves it in OUTPUT/general.safetensors. The same command resumes.
# data_prep/general.md lists the manifests that data.root must hold.
set -euo pipefail

output=${1:?usage: scripts/general.sh OUTPUT [overrides for all stages]}
PATH=$PATH:$(cd "$(dirname "$0")/.." && pwd)/.venv/bin
shift
init=null
for stage in 1 2 3 4; do
  avste train "experiment=general_stage$stage" "output='$output/stage$stage'" "init=$init" "$@"
  init="'$output/stage$stage/last.safetensors'"
done
cp "$output/stage4/last.safetensors" "$output/general.safetensors"
