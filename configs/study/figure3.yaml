title: "Figure 3: accuracy against SNR, with audio, video or both"
extends: parts/variants.yaml
tests:
  test:
    variants: ["S-AVH, audio only", "S-AVH, video only", S-AVH, Soft-CA + NAM]
    eval: {conditions.sources: [noise, talkers]}
