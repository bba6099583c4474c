"""Each pixel's features for the Gaussian mixtures."""

import cv2
import numpy as np

from tmseg.features.filterbank import gaussian, to_lab

_LAB_OFFSET = np.array([0, 128, 128], np.float32)


def _standardised(values: np.ndarray, smallest: float) -> np.ndarray:
    """Per image. The floor keeps the rounding noise in a grey image's chroma small."""
    mean, spread = (part.ravel().astype(np.float32) for part in cv2.meanStdDev(values))
    return (values - mean) / np.maximum(spread, np.float32(smallest))


def _generalised(values: np.ndarray) -> np.ndarray:
    """Each channel over the sum of the three; black counts as grey."""
    lifted = values + np.float32(1e-6)
    return lifted / (lifted[..., :1] + lifted[..., 1:2] + lifted[..., 2:])


def _centroids(superpixels: np.ndarray) -> np.ndarray:
    flat = superpixels.ravel()
    sums = [np.bincount(flat, axis.ravel()) for axis in np.indices(superpixels.shape)[::-1]]
    centres = np.column_stack(sums) / np.maximum(np.bincount(flat), 1)[:, None]
    return _standardised(centres.astype(np.float32)[superpixels], 1e-3)


def source_features(image: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
    """(H, W, 11): generalised RGB; standardised Luv, generalised Lab and centroid x, y."""
    luv = _standardised(cv2.cvtColor(image, cv2.COLOR_RGB2Luv), 0.5)
    lab = _standardised(_generalised(to_lab(image) + _LAB_OFFSET), 1e-3)
    return np.dstack([_generalised(image), luv, lab, _centroids(superpixels)])


def _energy(response: np.ndarray) -> np.ndarray:
    """A lone edge is no texture: the opening removes its ridge, which would become a class."""
    pooled = gaussian(np.abs(response), 1)
    opened = cv2.morphologyEx(pooled, cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    return np.log(gaussian(opened, 2) + np.float32(0.3))


def texture_features(image: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
    """(H, W, 8): Lab, three texture energies and the centroid, on fixed scales."""
    lab = to_lab(image)
    lightness = np.ascontiguousarray(lab[..., 0])
    responses = (
        gaussian(lightness, 0.8, dy=2) + gaussian(lightness, 0.8, dx=2),
        gaussian(lightness, 1.2, dx=1),
        gaussian(lightness, 1.2, dy=1),
    )
    energies = [_energy(response) for response in responses]
    colour = (lab - np.array([50, 0, 0], np.float32)) / np.array([20, 8, 10], np.float32)
    return np.dstack([colour, *energies, _centroids(superpixels)])
