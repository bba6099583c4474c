"""Borders for truth that shows none: crops that are pieced together from labelled pixels.

From a few patches of a map, a head would learn their surroundings, and draw a river five times too
wide. This is fair only where a pixel's own bands tell its class, which `prospects.py` measures.
"""

from collections.abc import Sequence

import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.scale import resized

# The shapes come from smooth noise with 3 to 15 steps along a side. Areas are where it is above one
# level, and lines where it is within the other of 0.
_STEPS, _AREA_LEVEL, _LINE_LEVEL = (3, 16), 0.3, 0.15
# The layers of a patchwork: a ground, two sets of lines and two of areas.
PATCHES = 5


def patchwork(
    bands: np.ndarray,
    labels: np.ndarray,
    patches: Sequence[tuple[int, np.ndarray]],
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A crop whose void is filled from `patches`, each a class and some of its pixels.

    The first is the ground, and the others are laid on it as lines and areas in turn.
    """
    bands, filled = bands.copy(), labels.copy()
    for number, (kind, pixels) in enumerate(patches):
        steps = random.standard_normal((*random.integers(*_STEPS, 2), 1), np.float32)
        field = resized(steps, labels.shape)[..., 0]
        shape = np.abs(field) < _LINE_LEVEL if number % 2 else field > _AREA_LEVEL
        where = (labels == VOID) & (shape | (number == 0))
        bands[where], filled[where] = random.choice(pixels, np.count_nonzero(where)), kind
    return bands, filled
