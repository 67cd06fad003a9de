title: "Table 6: WER for each direction of cross-attention"
extends: [parts/paper.yaml, parts/wer.yaml]
grid:
  fusion: {Soft-CA: soft, Reversed: reversed}
