title: "Tables 2 and 7: modalities and fusion variants"
extends: parts/variants.yaml
