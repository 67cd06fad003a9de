"""The public `Enhancer`, and its streams, cameras and recordings."""
