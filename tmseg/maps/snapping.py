"""Moving the borders of a label map onto an image's edges."""

import cv2
import numpy as np

from tmseg.core.checks import as_labels
from tmseg.core.errors import DataError
from tmseg.core.records import VOID, as_image
from tmseg.core.settings.cleaning import RefineSettings
from tmseg.features.handcrafted.filterbank import to_lab
from tmseg.maps.ids import compact

# Colour differences well under this, in Lab units, do not count as edges.
_EDGE_CONTRAST = 4.0
_ROUNDS = 2


def snap_to_edges(
    labels: np.ndarray, image: np.ndarray, radius: int = RefineSettings.radius
) -> np.ndarray:
    """Give each pixel the label that nearby pixels of its colour have.

    Each label's indicator goes through a guided filter (He, Sun and Tang, 2010) with the
    (H, W, 3) RGB image as the guide, and the strongest wins. Void (-1) stays as it is.
    """
    from scipy.ndimage import find_objects

    labels, image, radius = as_labels(labels), as_image(image), RefineSettings(radius).radius
    if labels.shape != image.shape[:2]:
        raise DataError(f"labels of shape {labels.shape} do not fit an image of {image.shape}")
    ids, grid = compact(labels)
    guide = np.stack(cv2.split(to_lab(image)))
    guide[0] -= 50  # Smaller values lose less to rounding when squared.
    means = np.stack([_box(plane, radius) for plane in guide])
    precision = _precision(guide, means, radius)
    for _ in range(_ROUNDS):
        best, winners = np.zeros(grid.shape, np.float32), grid.copy()
        for label, extent in enumerate(find_objects(grid), 1):
            if extent is None:
                continue
            area = tuple(slice(max(s.start - 2 * radius, 0), s.stop + 2 * radius) for s in extent)
            parts = (values[..., area[0], area[1]] for values in (guide, means, precision))
            support = _guided((grid[area] == label).astype(np.float32), radius, *parts)
            winners[area][support > best[area]] = label
            np.maximum(best[area], support, out=best[area])
        grid = np.where(labels == VOID, grid, winners)
    return ids[grid]


def _box(plane: np.ndarray, radius: int) -> np.ndarray:
    return cv2.blur(plane, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REFLECT)


def _precision(guide: np.ndarray, means: np.ndarray, radius: int) -> np.ndarray:
    """(3, 3, H, W): the inverse of each window's colour covariance, by its cofactors."""
    covariance = np.empty((3, *guide.shape), np.float32)
    for i, j in zip(*np.triu_indices(3)):
        spread = _box(guide[i] * guide[j], radius) - means[i] * means[j]
        covariance[i, j] = covariance[j, i] = spread + float(i == j) * _EDGE_CONTRAST**2
    cofactors = np.stack([np.cross(covariance[i - 2], covariance[i - 1], axis=0) for i in range(3)])
    return cofactors / (covariance[0] * cofactors[0]).sum(axis=0)


def _guided(
    plane: np.ndarray, radius: int, guide: np.ndarray, means: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    mean = _box(plane, radius)
    covariance = np.stack([_box(channel * plane, radius) for channel in guide]) - means * mean
    slopes = np.einsum("ijyx,jyx->iyx", precision, covariance)
    result = _box(mean - np.einsum("iyx,iyx->yx", slopes, means), radius)
    for slope, channel in zip(slopes, guide):
        result += _box(slope, radius) * channel
    return result
