"""Random numbers that can be drawn again."""

import hashlib

import numpy as np


def generator(*keys: object) -> np.random.Generator:
    """Random numbers that depend on `keys` alone, in every process and on every machine."""
    return np.random.default_rng(list(hashlib.sha256(repr(keys).encode()).digest()[:16]))
