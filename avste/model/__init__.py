"""Front ends, the encoder, fusion, checkpoints and their importers."""
