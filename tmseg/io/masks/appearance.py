"""What a map looks like: areas or lines, a photograph, smoothed edges, numbered objects."""

from collections.abc import Collection
from enum import Enum, auto

import numpy as np

from tmseg.core.header import Kind
from tmseg.core.records import FULL_STRENGTH, VOID
from tmseg.io.masks.stored_map import Form, StoredMap, Tally


class Look(Enum):
    AREAS = auto()
    LINES = auto()  # Thin boundaries, or a thin class such as cracks.
    FAINT_LINES = auto()  # The same, in values as low as class ids.
    RIDGES = auto()  # Soft boundaries.
    BLANK = auto()
    UNCLEAR = auto()


def is_mostly_bright(stored: StoredMap) -> bool | None:
    """Whether a grey map's ground is white or black; None if it is neither, or all one value."""
    if (grey := stored.grey()) is None or grey.min() == (top := grey.max()):
        return None
    full = 1 if top <= 1 else 255 if top <= 255 else FULL_STRENGTH
    if np.count_nonzero(grey >= 0.75 * full) > 0.6 * grey.size:
        return True
    return False if np.count_nonzero(grey <= 0.25 * full) > 0.6 * grey.size else None


def look_of(stored: StoredMap) -> Look:
    if stored.form is Form.FRACTIONS:
        return Look.RIDGES
    if (grey := stored.grey()) is None:
        return Look.AREAS
    full = 255 if grey.max() <= 255 else FULL_STRENGTH
    if grey.min() == grey.max() and grey.flat[0] in (0, full):
        return Look.BLANK
    if grey.max() == full and is_mostly_bright(stored):
        # Small ids on a ground of 255 are strokes on void, not dark lines on white.
        darks = np.unique(grey[grey < full])
        return _look(full - grey, full) if len(darks) == 1 or darks[-1] > full / 4 else Look.AREAS
    return _look(grey, full)


def _look(values: np.ndarray, full: float) -> Look:
    marked = values > 0
    distinct = np.unique(values[marked])
    if not distinct.size:
        return Look.BLANK
    flat = _flat(values, 5) & marked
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


def _flat(values: np.ndarray, side: int) -> np.ndarray:
    """Pixels whose square window holds one value."""
    import cv2

    window, exact = np.ones((side, side), np.uint8), values.astype(np.float32)
    return cv2.dilate(exact, window) == cv2.erode(exact, window)


def predicted_kind(looks: Collection[Look], has_classes: bool) -> Kind | None:
    """The kind of a set of predictions, or None if it could be either."""
    if has_classes:  # A soft map may then be a class's probability just as well as an edge's.
        return None if Look.RIDGES in looks else Kind.LABELS
    areas, edges = Look.AREAS in looks, Look.LINES in looks or Look.RIDGES in looks
    return None if areas == edges else Kind.LABELS if areas else Kind.BOUNDARIES


def true_kind(looks: Collection[Look], against_boundaries: bool) -> Kind | None:
    """The kind of a set of truth whose classes are not asked for, or None if it is in doubt."""
    lines = Look.LINES in looks or Look.RIDGES in looks
    lines = lines or (against_boundaries and Look.FAINT_LINES in looks)
    if Look.AREAS not in looks:
        return Kind.BOUNDARIES if lines else Kind.LABELS
    return None if lines and against_boundaries else Kind.LABELS


def is_photograph(values: np.ndarray) -> bool:
    """Whether a picture has many values and few runs of them."""
    changes = int(np.count_nonzero(values[:, 1:] != values[:, :-1]))
    return changes > values.size / 2 and len(np.unique(values[:: len(values) // 64 or 1])) > 32


def is_grey_photograph(values: np.ndarray) -> bool:
    """Whether areas of middling grey are noisy. A blurred mask has slopes there, but no noise."""
    import cv2

    low, span = float(values.min()), float(values.max()) - float(values.min())
    between = (values > low + 0.05 * span) & (values < low + 0.95 * span)
    areas = cv2.erode(between.view(np.uint8), np.ones((7, 7), np.uint8))[:, 1:-1] > 0
    slopes = np.sign(np.diff(values.astype(np.float32), axis=1))
    turns = np.count_nonzero((slopes[:, 1:] * slopes[:, :-1] < 0) & areas)
    return bool(turns > max(50, 0.05 * areas.sum()) and len(np.unique(values[:, 1:-1][areas])) > 16)


def is_smoothed(stored: StoredMap) -> bool:
    """Whether anti-aliasing or JPEG has added values, which mostly lie between their neighbours."""
    grey = stored.grey()
    shown = stored.colours() if grey is None else grey
    tally = Tally.of_map(shown)
    if len(tally.values) < 5 or (stored.is_deep and tally.values[-1] not in (255, 65535)):
        return False
    if grey is not None and tally.values[-1] == 255 and _has_ringing(grey):
        return True
    between = np.zeros(shown.shape, bool)
    for pixels, marks in ((shown, between), (shown.T, between.T)):
        rises, falls = pixels[1:] > pixels[:-1], pixels[1:] < pixels[:-1]
        marks[1:-1] |= rises[1:] & rises[:-1] | falls[1:] & falls[:-1]
    sloping = tally.values.searchsorted(shown[between & (shown != VOID)])
    blends = tally.where(np.bincount(sloping, minlength=len(tally.values)) > tally.counts / 2)
    many = len(blends.values) >= max(3, len(tally.values) / 3) and np.ptp(blends.values) >= 32
    return bool(many and blends.counts.sum() < shown.size / 2)


def _has_ringing(grey: np.ndarray) -> bool:
    """A mask that was once a JPEG has specks just below white. No ids look like that."""
    nearly_white = (grey >= 250) & (grey < 255)
    specks = grey[:, 1:][nearly_white[:, 1:] & (grey[:, 1:] != grey[:, :-1])]
    are_specks = len(np.unique(specks)) >= 3 and len(specks) > nearly_white.sum() / 2
    return bool(are_specks and (grey == 255).sum() > len(specks) and not is_photograph(grey))


def has_grey_area(stored: StoredMap) -> bool:
    """Whether a value between black and white fills an area, which no blend of the two does."""
    if (grey := stored.grey()) is None:
        return True
    return bool((_flat(grey, 3) & (grey > 0.1 * grey.max()) & (grey < 0.9 * grey.max())).any())


def piece_counts(values: np.ndarray) -> np.ndarray:
    """How many separate pieces each value above 0 has."""
    from skimage.measure import label

    pieces, count = label(values.clip(0), connectivity=2, return_num=True)
    owners = np.zeros(count + 1, np.int32)
    owners[pieces] = values
    return np.unique(owners[1:], return_counts=True)[1]
