"""Whether another tool's PNG holds labels or boundary strengths, where its content tells."""

import numpy as np
from PIL import Image

from tmseg.io.png import grey_values
from tmseg.io.png_mark import mark_of


def evident_kind(picture: Image.Image, name: str) -> str | None:
    """'labels', 'boundaries', or None if the map could be either."""
    if kind := mark_of(picture, name).get("kind"):
        return kind
    grey = grey_values(picture)
    if grey is None:
        return "labels"
    values, full = grey
    marked = values > 0
    distinct = np.unique(values[marked])
    if not distinct.size:
        return None
    flat = _flat(values) & marked
    flat_share = flat.sum() / marked.sum()
    # Labels fill areas; thin boundaries are lines on black; soft ones are mostly weak slopes.
    lines = marked.mean() < 0.4 and flat_share < 0.1 and min(values.shape) >= 16
    values_with_area = len(np.unique(values[flat])) / len(distinct)
    if distinct[-1] < full // 4:
        return None if lines else "labels"
    if lines or (len(distinct) > 32 and values_with_area < 0.3 and np.median(values) < full / 3):
        return "boundaries"
    uniformly_full = marked.all() and distinct[0] == full
    return "labels" if flat_share > 0.5 and values_with_area > 0.8 and not uniformly_full else None


def _flat(values: np.ndarray) -> np.ndarray:
    """Pixels whose 5x5 window holds one value."""
    from scipy import ndimage

    return ndimage.maximum_filter(values, 5) == ndimage.minimum_filter(values, 5)
