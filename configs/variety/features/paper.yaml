# The paper hides no input from its encoder.
audio_dropout: 0.0
mimi_dropout: 0.0
