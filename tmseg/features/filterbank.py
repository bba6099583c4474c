"""The 17 filters of Winn, Criminisi and Minka, and their means over patches."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np


def to_lab(image: np.ndarray) -> np.ndarray:
    """(H, W, 3) float32 RGB in [0, 1] to CIELab."""
    return cv2.cvtColor(np.ascontiguousarray(image, np.float32), cv2.COLOR_RGB2Lab)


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


def lightness_responses(lightness: np.ndarray) -> Iterator[np.ndarray]:
    """The bank's four Laplacians of Gaussian and four first derivatives."""
    for sigma in (1, 2, 4, 8):
        yield gaussian(lightness, sigma, dy=2) + gaussian(lightness, sigma, dx=2)
    for sigma in (2, 4):
        yield gaussian(lightness, sigma, dx=1)
        yield gaussian(lightness, sigma, dy=1)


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
    lab = to_lab(image)
    colour = [patch_means(gaussian(lab, sigma), patch) for sigma in (1, 2, 4)]
    lightness = np.ascontiguousarray(lab[..., 0])
    return np.dstack(colour + [patch_means(r, patch) for r in lightness_responses(lightness)])
