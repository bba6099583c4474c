"""Lines one pixel wide: boundaries as the Berkeley benchmark makes them, and skeletons."""

import numpy as np

from tmseg.core.checks import as_map
from tmseg.core.compiler import kernel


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
    _thin(padded.reshape(-1), padded.shape[1], _REMOVABLE)
    return padded


@kernel
def _thin(pixels: np.ndarray, width: int, removable: np.ndarray) -> None:
    """A pixel leaves the queue once it survives both subiterations, until a neighbour goes."""
    around = (1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1)
    # A pixel's state: a bit for each neighbour in its region, and above them its tests to come.
    states, both_tests = np.zeros(len(pixels), np.uint16), 2 << 8
    queue, removed = np.empty(len(pixels), np.int64), np.empty(len(pixels), np.int64)
    queued = phase = 0
    for pixel in range(len(pixels)):
        if pixels[pixel]:
            pattern = 0
            for bit in range(8):
                pattern |= (pixels[np.uint64(pixel + around[bit])] == pixels[pixel]) << bit
            states[pixel], queue[queued] = pattern + both_tests * (pattern < 255), pixel
            queued += pattern < 255
    while queued:
        kept = gone = 0
        for pixel in queue[:queued]:
            state = states[np.uint64(pixel)] - 256
            goes = removable[phase, state & 255]
            states[np.uint64(pixel)] = both_tests if goes else state  # So it is never queued again.
            removed[gone] = pixel << 8 | state & 255
            queue[kept] = pixel
            gone += goes
            kept += (not goes) & (state > 255)
        for entry in removed[:gone]:
            pixels[entry >> 8] = 0
            for bit in range(8):
                if entry >> bit & 1:
                    near = np.uint64((entry >> 8) + around[bit])
                    queue[kept] = near
                    kept += states[near] < 256
                    states[near] = both_tests | states[near] & 255 & ~(1 << (bit ^ 4))
        queued, phase = kept, 1 - phase
