"""Borders for truth that shows none: crops that are pieced together from labelled pixels.

From a few patches of a map, a head would learn their surroundings, and draw a river five times too
wide. This is fair only where a pixel's own bands tell its class, so that is measured first.
"""

from collections.abc import Sequence

import numpy as np

from tmseg.core.records import VOID
from tmseg.features.clustering import nearest
from tmseg.supervised.scale import resized

# The test reads so many pixels, and compares so many of them: enough for an accuracy within .01.
_MOST_READ, _SAMPLED = 100_000, 3000
# The shapes come from smooth noise with 3 to 15 steps along a side. Areas are where it is above one
# level, and lines where it is within the other of 0.
_STEPS, _AREA_LEVEL, _LINE_LEVEL = (3, 16), 0.3, 0.15
# The layers of a patchwork: a ground, two sets of lines and two of areas.
PATCHES = 5


def bands_tell_the_class(images: Sequence[tuple[np.ndarray, ...]]) -> bool:
    """Whether a pixel's own bands tell its class at least as well as the read-out does.

    The test gives each pixel the class of the most alike pixel in another fold. Each image is its
    bands, its labels, its tokens' folds, and the maps of read-outs that had not seen those tokens.
    """
    parts = []
    for pixels, true, own_folds, maps in images:
        known = np.flatnonzero(true != VOID)
        every = len(known) * len(images) // _MOST_READ + 1
        places = np.array(np.unravel_index(known[::every], true.shape))
        coarse = (each[tuple(places * len(each) // len(true))] for each in (own_folds, maps))
        parts.append((pixels[tuple(places)], true[tuple(places)], *coarse))
    pixels, true, fold, maps = map(np.concatenate, zip(*parts))
    each_class = [np.flatnonzero(true == each) for each in np.unique(true)]
    some = np.concatenate([p[:: len(p) * len(each_class) // _SAMPLED + 1] for p in each_class])
    pixels, true, fold = pixels[some] / (pixels[some].std(axis=0) + 1e-6), true[some], fold[some]
    if len(np.unique(fold)) < 2:
        return False
    alike = np.empty_like(true)
    for held in fold == np.unique(fold)[:, None]:
        alike[held] = true[~held][nearest(pixels[held], pixels[~held])]
    return bool(np.mean(alike == true) >= np.mean(maps[some].argmax(axis=1) == true))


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
