"""A uniform sample of many images' patches, in bounded memory."""

from collections.abc import Iterable

import numpy as np

from tmseg.random_streams import generator


def sample_patches(images: Iterable[tuple[str, np.ndarray]], size: int, seed: int) -> np.ndarray:
    """At most `size` rows of each key's (N, D) patches, in random order.

    Each patch draws a priority and the lowest are kept, so more images change the sample little.
    """
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    cutoff = 1.0
    for key, patches in images:
        drawn = generator(seed, "sample", key).random(len(patches))
        kept = drawn.argsort(kind="stable")[: min(size, np.count_nonzero(drawn < cutoff))]
        parts.append((drawn[kept], patches[kept]))
        if sum(len(priorities) for priorities, _ in parts) > 2 * size:
            parts = [_lowest(parts, size)]
            cutoff = parts[0][0][-1]
    return _lowest(parts, size)[1]


def _lowest(parts: list[tuple[np.ndarray, np.ndarray]], size: int) -> tuple[np.ndarray, np.ndarray]:
    priorities, points = (np.concatenate(column) for column in zip(*parts))
    kept = priorities.argsort(kind="stable")[:size]
    return priorities[kept], points[kept]
