"""Lines one pixel wide: boundaries as the Berkeley benchmark makes them, and skeletons."""

import numpy as np

from tmseg.core.checks import as_map
from tmseg.core.compiler import kernel


def label_boundaries(labels: np.ndarray) -> np.ndarray:
    """Mark a pixel if the 2x2 block of which it is the top left holds more than one label."""
    labels = as_map(labels, "labels")
    padded = np.pad(labels, ((0, 1), (0, 1)), "edge")
    return (labels != padded[1:, :-1]) | (labels != padded[:-1, 1:]) | (labels != padded[1:, 1:])


def _removable() -> np.ndarray:
    """Guo and Hall's rule for both subiterations, by the 8 neighbours from east, anticlockwise."""
    x = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    even, odd, next_even = x[0::2], x[1::2], np.roll(x[0::2], -1, axis=0)
    crossings = (~even & (odd | next_even)).sum(axis=0)
    neighbours = np.minimum((even | odd).sum(axis=0), (odd | next_even).sum(axis=0))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    return simple & ~np.array([(x[1] | x[2] | ~x[7]) & x[0], (x[5] | x[6] | ~x[3]) & x[4]])


_REMOVABLE = _removable()


def thin(mask: np.ndarray) -> np.ndarray:
    """Thin a 2-D boolean map to convergence. Equal to scikit-image's `thin`, only faster."""
    mask = as_map(mask, "mask")
    return thin_each(mask.astype(bool).view(np.uint8))[1:-1, 1:-1].astype(bool)


def thin_each(regions: np.ndarray) -> np.ndarray:
    """Thin every region but 0 by itself. The result has a border of one pixel."""
    padded = np.ascontiguousarray(np.pad(regions, 1))
    _thin(padded.reshape(-1), np.flatnonzero(padded), padded.shape[1], _REMOVABLE)
    return padded


@kernel
def _thin(pixels: np.ndarray, queue: np.ndarray, width: int, removable: np.ndarray) -> None:
    """A pixel leaves the queue once it survives both subiterations, until a neighbour goes."""
    around = (1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1)
    tests_left = np.full(len(pixels), 2, np.uint8)
    removed = np.empty_like(queue)
    queued, phase = len(queue), 0
    while queued:
        kept = gone = 0
        for i in range(queued):
            pixel, pattern = queue[i], 0
            for bit in range(8):
                pattern |= (pixels[np.uint64(pixel + around[bit])] == pixels[pixel]) << bit
            goes = removable[phase, pattern]
            tests_left[pixel] -= 1
            removed[gone] = queue[kept] = pixel
            gone += goes
            kept += (not goes) & (tests_left[pixel] > 0)
        for i in range(gone):
            pixels[removed[i]] = 0
        for i in range(gone):
            for step in around:
                pixel = removed[i] + step
                if pixels[pixel]:
                    if not tests_left[pixel]:
                        queue[kept] = pixel
                        kept += 1
                    tests_left[pixel] = 2
        queued, phase = kept, 1 - phase
