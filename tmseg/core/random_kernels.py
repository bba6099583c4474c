"""Random numbers inside compiled loops, from the seed of a stream."""

import numpy as np

from tmseg.core.compiler import kernel


@kernel
def random_bits(stream: int, position: int) -> np.uint64:
    """The SplitMix64 output at `position`, so a draw does not depend on who made the others."""
    bits = np.uint64(stream) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def substream(stream: int, position: int) -> np.int64:
    """The seed of a further stream."""
    return np.int64(random_bits(stream, position) >> np.uint64(1))


@kernel
def uniform(stream: int, position: int) -> np.float64:
    """A number strictly between 0 and 1."""
    return (np.int64(random_bits(stream, position) >> np.uint64(12)) + 0.5) * 2.0**-52
