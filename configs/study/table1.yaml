title: "Table 1: semantic-token accuracy after each stage of training"
extends: parts/stages.yaml
tests:
  in domain: {kind: tokens}
corpora:
  lrs3:
    tests:
      Seamless: {eval: {data: seamless, clips: 125}, variants: [Stage 2], optional: true}
