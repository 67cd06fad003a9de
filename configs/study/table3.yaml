title: "Tables 3, 4, 5 and 9: dialogue with frozen Moshi"
extends: parts/stages.yaml
tests:
  noise and talkers, authors' protocol:
    kind: dialogue
    variants: [Stage 1]
    eval: {conditions.sources: [noise, talkers]}
  noise and talkers, our protocol:
    kind: dialogue
    variants: [Stage 1]
    eval: {conditions.sources: [noise, talkers], protocol: ours}
  same corpus, authors' protocol:
    kind: dialogue
    variants: [Stage 2]
    eval: {conditions.sources: [same_corpus]}
  same corpus, our protocol:
    kind: dialogue
    variants: [Stage 2]
    eval: {conditions.sources: [same_corpus], protocol: ours}
corpora:
  lrs3:
    tests:
      Seamless, authors' protocol:
        {kind: dialogue, variants: [Stage 2], optional: true, eval: {data: seamless}}
      Seamless, our protocol:
        {kind: dialogue, variants: [Stage 2], optional: true, eval: {data: seamless, protocol: ours}}
