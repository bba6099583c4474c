"""Closed regions from a boundary map: a watershed, then merging across the weakest borders."""

import cv2
import numpy as np

from tmseg.boundaries.features import WHOLE_PIXELS
from tmseg.core.checks import as_map
from tmseg.core.errors import DataError
from tmseg.core.records import Hierarchy
from tmseg.features.handcrafted.filterbank import gaussian
from tmseg.maps.merging import merge_by_strength

_SOFTENING_SIGMA = 1.5


def is_thin(strength: np.ndarray) -> bool:
    """Whether the map is lines on black, as non-maximum suppression leaves it."""
    marked = as_map(strength, "a boundary map") > 0
    blocks = marked[:-1, :-1] & marked[1:, :-1] & marked[:-1, 1:] & marked[1:, 1:]
    return bool(blocks.sum() < 0.35 * marked.sum())


def soften(strength: np.ndarray) -> np.ndarray:
    """Spread thin lines, keeping their height, so that a watershed cannot leak through gaps."""
    blurred = gaussian(as_map(strength, "a boundary map").astype(np.float32), _SOFTENING_SIGMA)
    return np.minimum(blurred * np.float32(_SOFTENING_SIGMA * np.sqrt(2 * np.pi)), 1)


def build_hierarchy(strength: np.ndarray, thin: bool | None = None) -> Hierarchy:
    """Nested regions of an (H, W) map in [0, 1]. A `thin` map (by default, judged) is softened."""
    strength = as_map(strength, "a boundary map")
    if strength.min() < 0 or strength.max() > 1:
        raise DataError("a boundary map must lie from 0 to 1; divide 8-bit ones by 255")
    if is_thin(strength) if thin is None else thin:
        strength = soften(strength)
    relief = np.ascontiguousarray(strength, np.float32)
    # A flat map has no minimum, and the watershed leaves it at 0.
    basins = np.maximum(_flood(relief).astype(np.int32, copy=False) - 1, 0)
    return merge_by_strength(basins, relief)


def _flood(relief: np.ndarray) -> np.ndarray:
    from scipy.ndimage import label
    from skimage.morphology import local_minima
    from skimage.segmentation import watershed

    if relief.size <= WHOLE_PIXELS:
        return watershed(relief)
    # The flood queues every pixel of a minimum, at 50 bytes each, though only its rim can spread.
    # Leaving the rest out reorders exact ties, so small maps are not treated so.
    minima = local_minima(relief, connectivity=1)
    markers = label(minima)[0]
    inner = cv2.erode(minima.astype(np.uint8), np.ones((3, 3))).view(bool)
    return np.where(inner, markers, watershed(relief, markers, mask=~inner))
