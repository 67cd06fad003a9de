"""Layers that Mimi, the enhancer and the duplex model share."""
