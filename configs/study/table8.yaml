title: "Table 8: WER of the decoded audio, for each variant of Table 2"
extends: [parts/variants.yaml, parts/wer.yaml]
