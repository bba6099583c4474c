"""From a grid of cells to labels at an image's full size, along the image's own edges."""

import cv2
import numpy as np

from tmseg.core.errors import DataError
from tmseg.maps.border_colours import settle_borders
from tmseg.maps.pairs import Axis, spread

# A cell passes on only its likeliest classes, so the cost does not grow with their number.
_KEPT_CLASSES = 4
# How far a cell's say reaches, in cells. Hard labels reach less, so that a lone pixel survives.
_SOFT_SIGMA, _HARD_SIGMA = 0.8, 0.5
# Borders are settled on a copy at most this many times the working copy's side. Finer than
# that, a photograph holds mostly noise.
_FINEST = 4
_BLUR = 0.7


def label_pixels(
    probabilities: np.ndarray, patch: int, image: np.ndarray, full: np.ndarray | None = None
) -> np.ndarray:
    """The int32 class of each pixel of `full`, or of `image` without it.

    `probabilities` is (rows, columns, classes), for cells `patch` pixels wide on `image`, the
    float RGB working copy. `full` is the same picture as uint8 RGB at any larger size.
    """
    grid = -(-image.shape[0] // patch), -(-image.shape[1] // patch)
    if probabilities.ndim != 3 or probabilities.shape[:2] != grid or not probabilities.size:
        raise DataError(f"probabilities of shape {probabilities.shape} do not fit a {grid} grid")
    ids = np.argsort(-probabilities, axis=-1, kind="stable")[..., :_KEPT_CLASSES].astype(np.int32)
    shares = np.take_along_axis(probabilities, ids, axis=-1)
    return _finish(ids, shares, patch, _SOFT_SIGMA, image, full)


def enlarge_labels(labels: np.ndarray, image: np.ndarray, full: np.ndarray | None) -> np.ndarray:
    """The labels of the working copy `image`, as int32 at the size of `full`. Void stays void."""
    if labels.shape != image.shape[:2]:
        raise DataError(f"labels of shape {labels.shape} do not fit an image of {image.shape}")
    if full is None or full.shape[:2] == labels.shape:
        return labels.astype(np.int32)
    return _finish(*_certain(labels), 1, _HARD_SIGMA, image, full)


def _certain(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return labels[..., None], np.ones((*labels.shape, 1), np.float32)


def _finish(
    ids: np.ndarray,
    shares: np.ndarray,
    patch: int,
    sigma: float,
    image: np.ndarray,
    full: np.ndarray | None,
) -> np.ndarray:
    if full is not None and (full.dtype != np.uint8 or full.shape[2:] != (3,)):
        raise DataError(f"a full-size image must be uint8 RGB, not {full.dtype} {full.shape}")
    work = image.shape[:2]
    picture = cv2.convertScaleAbs(image, alpha=255) if full is None else full
    size = min(picture.shape[0], _FINEST * work[0]), min(picture.shape[1], _FINEST * work[1])
    lab = blurred_lab(cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA))
    sides = [patch * size[axis] / work[axis] for axis in (0, 1)]
    axes = Axis.of(size[0], ids.shape[0], sides[0]), Axis.of(size[1], ids.shape[1], sides[1])
    cells = np.ascontiguousarray(ids, np.int32), np.ascontiguousarray(shares, np.float32)
    colours = _cell_colours(image, patch)
    labels = settle_borders(spread(*cells, colours, lab, axes, sigma), lab, max(sides))
    if size == picture.shape[:2]:
        return labels
    down, across = map(Axis.even, picture.shape, size)
    return spread(*_certain(labels), lab, blurred_lab(picture), (down, across), _HARD_SIGMA).first


def blurred_lab(picture: np.ndarray) -> np.ndarray:
    """8-bit Lab, slightly blurred against noise."""
    lab = cv2.cvtColor(picture, cv2.COLOR_RGB2Lab)
    return cv2.GaussianBlur(lab, (3, 3), _BLUR, dst=lab)


def _cell_colours(image: np.ndarray, patch: int) -> np.ndarray:
    lab = cv2.cvtColor(cv2.convertScaleAbs(image, alpha=255), cv2.COLOR_RGB2Lab)
    height, width = lab.shape[:2]
    lab = cv2.copyMakeBorder(lab, 0, -height % patch, 0, -width % patch, cv2.BORDER_REPLICATE)
    grid = lab.shape[1] // patch, lab.shape[0] // patch
    return cv2.resize(lab, grid, interpolation=cv2.INTER_AREA)
