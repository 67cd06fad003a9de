# Modality dropout, so that the encoder learns to read lips. Shares are of the clips.
audio_dropout: 0.2
mimi_dropout: 0.5
