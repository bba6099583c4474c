"""A uniform sample of many images' patches, in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tmseg.core.random_streams import generator


class Sample(NamedTuple):
    """Patches in random order."""

    patches: np.ndarray  # (N, D)
    images: np.ndarray  # (N,) the position of each patch's image
    priorities: np.ndarray  # (N,) rising


def sample_patches(images: Iterable[tuple[str, np.ndarray]], size: int, seed: int) -> Sample:
    """At most `size` of all the rows of each key's (N, D) patches.

    Each patch draws a priority and the lowest are kept, so more images change the sample little.
    """
    parts: list[Sample] = []
    cutoff, held = 1.0, 0
    for position, (key, patches) in enumerate(images):
        drawn = generator(seed, "sample", key).random(len(patches))
        kept = drawn.argsort(kind="stable")[: min(size, np.count_nonzero(drawn < cutoff))]
        parts.append(Sample(patches[kept], np.full(len(kept), position), drawn[kept]))
        if (held := held + len(kept)) > 2 * size:
            parts = [_lowest(parts, size)]
            cutoff, held = parts[0].priorities[-1], size
    return _lowest(parts, size)


def _lowest(parts: list[Sample], size: int) -> Sample:
    joined = Sample(*(np.concatenate(column) for column in zip(*parts)))
    kept = joined.priorities.argsort(kind="stable")[:size]
    return Sample(*(column[kept] for column in joined))
