# The paper's model after each of its two stages.
extends: paper.yaml
variants:
  Stage 1: {train: {fusion: gated}}
  Stage 2: {after: Stage 1}
corpora:
  lrs3:
    variants:
      Stage 2: {train: {experiment: lrs3_stage2}}
  # Small corpora have no published recipe. Their second stage keeps the paper's proportions.
  grid: &small
    variants:
      Stage 2:
        train:
          trainer.steps: 400
          trainer.learning_rate: 6e-4
          trainer.warmup_steps: 25
          noise.sources.talkers.share: 0
          noise.sources.same_corpus.share: 0.4
  own: *small
