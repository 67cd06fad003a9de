# The paper's modalities and fusions.
extends: paper.yaml
variants:
  S-AVH, audio only: {train: {fusion: none, model.modalities: audio}}
  S-AVH, video only: {train: {fusion: none, model.modalities: video}}
  S-AVH: {train: {fusion: none}}
  Hard-CA: {train: {fusion: hard}}
  Soft-CA: {train: {fusion: soft}}
  Soft-CA + NAM: {train: {fusion: gated}}
reference: Soft-CA + NAM
