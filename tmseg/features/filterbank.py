"""The 17 filters of Winn, Criminisi and Minka, and their means over patches."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from tmseg.batch import as_image

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def to_lab(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) float32 RGB in [0, 1] to CIELab."""
    return cv2.cvtColor(as_image(image), cv2.COLOR_RGB2Lab)


@cache
def gaussian_taps(sigma: float, order: int = 0) -> np.ndarray:
    """A Gaussian or its first or second derivative, cut at 4 sigma, as taps to correlate with."""
    radius = int(4 * sigma + 0.5)
    x = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 * (x / sigma) ** 2)
    factor = (1, x / sigma**2, (x**2 - sigma**2) / sigma**4)[order]
    return (factor * bell / bell.sum()).astype(np.float32)


def gaussian(plane: np.ndarray, sigma: float, dy: int = 0, dx: int = 0) -> np.ndarray:
    """Gaussian smoothing, with `dy` and `dx` derivatives."""
    taps = gaussian_taps(sigma, dx), gaussian_taps(sigma, dy)
    return cv2.sepFilter2D(plane, cv2.CV_32F, *taps, borderType=cv2.BORDER_REFLECT)


def patch_means(values: np.ndarray, patch: int) -> np.ndarray:
    """Means of (H, W) or (H, W, C) values over patches; a ragged patch counts what it has."""
    height, width = values.shape[:2]
    padded = cv2.copyMakeBorder(
        values, 0, -height % patch, 0, -width % patch, cv2.BORDER_CONSTANT, value=0
    )
    rows, columns = padded.shape[0] // patch, padded.shape[1] // patch
    means = cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)
    means[-1] *= patch / (height % patch or patch)
    means[:, -1] *= patch / (width % patch or patch)
    return means


def filterbank_descriptors(image: np.ndarray, patch: int = 6) -> np.ndarray:
    """The paper's descriptors, (rows, columns, 17) float32, of an (H, W, 3) RGB image in [0, 1].

    In order: Gaussians of L, a and b at sigma 1, 2 and 4; Laplacians of L at 1, 2, 4 and 8;
    x and y derivatives of L at 2 and 4.
    """
    planes = cv2.split(to_lab(image))
    height, width = image.shape[:2]

    def response(plane: np.ndarray, sigma: float, dy: int = 0, dx: int = 0) -> np.ndarray:
        down, across = (
            _pooled_filter(height, patch, sigma, dy),
            _pooled_filter(width, patch, sigma, dx),
        )
        return (across @ (down @ plane).T).T

    light = planes[0]
    responses = [response(plane, sigma) for sigma in (1, 2, 4) for plane in planes]
    responses += [response(light, s, dy=2) + response(light, s, dx=2) for s in (1, 2, 4, 8)]
    responses += [response(light, s, *order) for s in (2, 4) for order in ((0, 1), (1, 0))]
    return np.dstack(responses)


@lru_cache(maxsize=256)
def _pooled_filter(length: int, patch: int, sigma: float, order: int) -> "csr_array":
    """Filtering along one axis and then taking patch means, as one matrix.

    Only one value a patch is ever computed, instead of one a pixel.
    """
    from scipy.sparse import csr_array

    taps = gaussian_taps(sigma, order)
    mirrored = np.pad(np.arange(length), len(taps) // 2, "symmetric")
    sources = np.lib.stride_tricks.sliding_window_view(mirrored, len(taps))
    cells = np.arange(length) // patch
    weights = (taps / np.bincount(cells)[cells, None]).astype(np.float32)
    return csr_array((weights.ravel(), (cells.repeat(len(taps)), sources.ravel())))
