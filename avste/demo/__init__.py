"""A synthetic corpus, and the whole main job run on it."""
