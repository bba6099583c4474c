"""Seeded random numbers. Each purpose and each image has a stream of its own."""

import hashlib

import numpy as np


def stream_seed(seed: int, *names: object) -> int:
    """A 63-bit seed for the random stream that `names` (a purpose, an image's key) identify."""
    text = "\0".join(map(str, (seed, *names)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") >> 1


def generator(seed: int, *names: object) -> np.random.Generator:
    """NumPy's generator on the stream that `names` identify."""
    return np.random.default_rng(stream_seed(seed, *names))
