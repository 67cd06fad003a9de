# For the default model. A weight of 0 turns a term off, and `avste parts` lists every option.
label_smoothing: 0.0
soft_share: 0.7  # of the target goes to the codewords nearest to the clean latent
terms:
  spectrum:  # of the masked audio
    weight: 20.0
  envelope:  # of the masked audio, as STOI compares it
    weight: 4.0
  pass_gate:
    weight: 0.3
  token:  # the cross-entropy of the semantic token
    weight: 1.0
    label_smoothing: ${loss.label_smoothing}
    soft_share: ${loss.soft_share}
  first_guess:  # the same from the encoder alone
    weight: 1.0
    label_smoothing: ${loss.label_smoothing}
    soft_share: ${loss.soft_share}
  latent:  # the regression of the clean semantic latent
    weight: 20.0
other_voice_weight: 0.3  # of clips that the `speed` augmentation has given another voice
