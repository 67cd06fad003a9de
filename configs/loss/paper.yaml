# The paper's: the cross-entropy of the semantic token.
label_smoothing: 0.0
soft_share: 0.0  # of the target goes to the codewords nearest to the clean latent
terms:
  token:
    weight: 1.0
    label_smoothing: ${loss.label_smoothing}
    soft_share: ${loss.soft_share}
other_voice_weight: 0.3  # of clips in the other voices that `variety` adds
