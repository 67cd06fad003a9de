# For the restoring head. A weight of 0 turns a term off, and `avste parts` lists every option.
label_smoothing: 0.0
soft_share: 0.7  # of the target goes to the codewords nearest to the clean latent
terms:
  guess:  # the cross-entropy of the semantic token, before the keep gate
    weight: 1.0
    label_smoothing: ${loss.label_smoothing}
    soft_share: ${loss.soft_share}
  first_guess:  # the same from the encoder alone
    weight: 1.0
    label_smoothing: ${loss.label_smoothing}
    soft_share: ${loss.soft_share}
  keep_gate:
    weight: 1.0
    harm_weight: 8.0  # of an error on clean input
  restore_gate:
    weight: 1.0
    harm_weight: 8.0  # of an error on clean input, or on another voice
    min_corrected: 0.3  # it restores only in clips where this share of wrong tokens is corrected
  acoustic:  # the regression of the clean acoustic latent
    weight: 4.0
other_voice_weight: 0.3  # of clips in the other voices that `variety` adds, whose loss is large
