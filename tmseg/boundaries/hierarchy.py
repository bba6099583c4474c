"""Closed regions from a boundary map: a watershed, then merging across the weakest borders."""

import numpy as np

from tmseg.checks import as_map
from tmseg.features.filterbank import gaussian
from tmseg.maps.merging import merge_by_strength
from tmseg.records import Hierarchy

_SOFTENING_SIGMA = 1.5


def is_thin(strength: np.ndarray) -> bool:
    """Whether the map is lines on black, as non-maximum suppression leaves it."""
    marked = strength > 0
    blocks = marked[:-1, :-1] & marked[1:, :-1] & marked[:-1, 1:] & marked[1:, 1:]
    return bool(blocks.sum() < 0.35 * marked.sum())


def soften(strength: np.ndarray) -> np.ndarray:
    """Spread thin lines, keeping their height, so that a watershed cannot leak through gaps."""
    blurred = gaussian(np.ascontiguousarray(strength, np.float32), _SOFTENING_SIGMA)
    return np.minimum(blurred * np.float32(_SOFTENING_SIGMA * np.sqrt(2 * np.pi)), 1)


def build_hierarchy(strength: np.ndarray, thin: bool | None = None) -> Hierarchy:
    """Nested regions of an (H, W) map in [0, 1]. A `thin` map (by default, judged) is softened."""
    from skimage.segmentation import watershed

    strength = as_map(strength, "strength")
    if is_thin(strength) if thin is None else thin:
        strength = soften(strength)
    relief = np.ascontiguousarray(strength, np.float32)
    # A flat map has no minimum, and the watershed leaves it at 0.
    basins = np.maximum(watershed(relief).astype(np.int32) - 1, 0)
    return merge_by_strength(basins, relief)
