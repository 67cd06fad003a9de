"""Frozen Mimi: codes, latents, logits and decoding."""
