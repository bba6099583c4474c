"""Whether a set of grey maps holds labels or boundary strengths, where the content tells."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from tmseg.core.header import Kind
from tmseg.core.records import FULL_STRENGTH
from tmseg.io.masks.stored_map import Form, StoredMap


class Look(Enum):
    """What one map looks like."""

    AREAS = auto()
    LINES = auto()  # Thin boundaries, or a thin class such as cracks.
    FAINT_LINES = auto()  # The same, in values as low as class ids.
    RIDGES = auto()  # Soft boundaries.
    BLANK = auto()
    UNCLEAR = auto()


def _on_scale(stored: StoredMap) -> tuple[np.ndarray, float] | None:
    if (grey := stored.grey()) is None:
        return None
    return grey, 1 if stored.form is Form.FRACTIONS else FULL_STRENGTH if stored.is_deep else 255


def is_mostly_bright(stored: StoredMap) -> bool | None:
    """Whether a grey map's ground is white or black; None if it is neither, or all one value."""
    if (scaled := _on_scale(stored)) is None or scaled[0].min() == scaled[0].max():
        return None
    values, full = scaled
    full = 1 if values.max() <= 1 else min(full, 255) if values.max() <= 255 else full
    if np.count_nonzero(values >= 0.75 * full) > 0.6 * values.size:
        return True
    return False if np.count_nonzero(values <= 0.25 * full) > 0.6 * values.size else None


def look_of(stored: StoredMap) -> Look:
    if stored.mark:
        return Look.AREAS if stored.mark["kind"] == Kind.LABELS else Look.RIDGES
    if stored.form is Form.FRACTIONS:
        return Look.RIDGES
    if (scaled := _on_scale(stored)) is None:
        return Look.AREAS
    values, full = scaled
    if values.min() == values.max() and values.flat[0] in (0, full):
        return Look.BLANK
    # Small ids on a ground of 255 are strokes on void, not dark lines on white.
    if values.max() == full and is_mostly_bright(stored):
        inverse = _look(full - values, full)
        darks = np.unique(values[values < full])
        if inverse is not Look.AREAS and (len(darks) == 1 or darks[-1] > full / 4):
            return inverse
        return Look.AREAS
    return _look(values, full)


def _look(values: np.ndarray, full: float) -> Look:
    marked = values > 0
    distinct = np.unique(values[marked])
    if not distinct.size:
        return Look.BLANK
    flat = _flat(values) & marked
    flat_share = flat.sum() / marked.sum()
    # Labels fill areas; thin boundaries are lines on black; soft ones are mostly weak slopes.
    lines = marked.mean() < 0.4 and flat_share < 0.1 and min(values.shape) >= 16
    if distinct[-1] < full // 4:
        return Look.FAINT_LINES if lines else Look.AREAS
    if lines:
        return Look.LINES
    strong = values >= full / 2
    values_with_area = len(np.unique(values[flat])) / len(distinct)
    if (flat & strong).sum() > strong.sum() / 8 or (flat_share > 0.5 and values_with_area > 0.8):
        return Look.AREAS
    soft = len(distinct) > 32 and values_with_area < 0.3 and np.median(values) < full / 3
    return Look.RIDGES if soft else Look.UNCLEAR


def _flat(values: np.ndarray) -> np.ndarray:
    """Pixels whose 5x5 window holds one value."""
    import cv2

    window, exact = np.ones((5, 5), np.uint8), values.astype(np.float32)
    return cv2.dilate(exact, window) == cv2.erode(exact, window)


def predicted_kind(looks: Iterable[Look], has_classes: bool) -> Kind | None:
    """The kind of a set of predictions, or None if it could be either."""
    seen = set(looks)
    if has_classes:  # A soft map may then be a class's probability just as well as an edge's.
        return None if Look.RIDGES in seen else Kind.LABELS
    areas, edges = Look.AREAS in seen, bool(seen & {Look.LINES, Look.RIDGES})
    return None if areas == edges else Kind.LABELS if areas else Kind.BOUNDARIES


def true_kind(looks: Iterable[Look], expected: Kind | None) -> Kind:
    """The kind of a set of truth. Thin lines are boundaries, unless classes are `expected`."""
    counts = Counter(looks)
    lines, areas = counts[Look.LINES] + counts[Look.RIDGES], counts[Look.AREAS]
    if expected is Kind.BOUNDARIES:
        are_edges = lines + counts[Look.FAINT_LINES] > areas
    else:
        are_edges = bool(lines) and not areas and expected is not Kind.LABELS
    return Kind.BOUNDARIES if are_edges else Kind.LABELS
