#!/usr/bin/env bash
# Trains the general model, and leaves it in OUTPUT/general.safetensors. The same command resumes.
# data_prep/general.md lists the manifests that data.root must hold.
set -euo pipefail

output=${1:?usage: scripts/general.sh OUTPUT [overrides for both stages]}
PATH=$PATH:$(cd "$(dirname "$0")/.." && pwd)/.venv/bin
shift
avste train experiment=general_stage1 "output='$output/stage1'" "$@"
avste train experiment=general_stage2 "output='$output/stage2'" \
  "init='$output/stage1/last.safetensors'" "$@"
cp "$output/stage2/last.safetensors" "$output/general.safetensors"
