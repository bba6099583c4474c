"""Each pixel's features for the Gaussian mixtures."""

from collections.abc import Iterator

import cv2
import numpy as np

from tmseg.features.handcrafted.filterbank import gaussian, to_lab

# An image whose a and b vary by less than this is grey.
_GREY_CHROMA = 0.5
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
    flat, sizes = superpixels.ravel(), np.maximum(np.bincount(superpixels.ravel()), 1)
    down, across = np.ogrid[: superpixels.shape[0], : superpixels.shape[1]]
    sums = [
        np.bincount(flat, np.broadcast_to(a, superpixels.shape).ravel()) for a in (across, down)
    ]
    centres = np.column_stack(sums) / sizes[:, None]
    return _standardised(centres.astype(np.float32)[superpixels], 1e-3)


def source_features(image: np.ndarray, superpixels: np.ndarray) -> Iterator[np.ndarray]:
    """Generalised RGB; standardised Luv, generalised Lab and centroid x, y: 11 in all."""
    yield _generalised(image)
    yield _standardised(cv2.cvtColor(image, cv2.COLOR_RGB2Luv), 0.5)
    yield _standardised(_generalised(to_lab(image) + _LAB_OFFSET), 1e-3)
    yield _centroids(superpixels)


def _energy(response: np.ndarray) -> np.ndarray:
    """A lone edge is no texture: the opening removes its ridge, which would become a class."""
    pooled = gaussian(np.abs(response), 1)
    opened = cv2.morphologyEx(pooled, cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    return np.log(gaussian(opened, 2) + np.float32(0.3))


def texture_features(image: np.ndarray, superpixels: np.ndarray) -> Iterator[np.ndarray]:
    """Lab, three texture energies and the centroid, on fixed scales: 8 in all, or 6 if grey."""
    lab = to_lab(image)
    lightness = lab[..., 0].copy()
    if cv2.meanStdDev(lab)[1][1:].max() < _GREY_CHROMA:
        # Without colour, the classes must start from lightness, or position would lead.
        yield lightness / np.float32(3)
    else:
        lab[..., 0] -= 50
        yield np.divide(lab, np.array([20, 8, 10], np.float32), out=lab)
    del lab
    yield _energy(gaussian(lightness, 0.8, dy=2) + gaussian(lightness, 0.8, dx=2))
    yield _energy(gaussian(lightness, 1.2, dx=1))
    yield _energy(gaussian(lightness, 1.2, dy=1))
    yield _centroids(superpixels)


def pixel_features(
    name: str, image: np.ndarray, superpixels: np.ndarray, pixels: np.ndarray | slice
) -> np.ndarray:
    """(N, D) features of the pixels at these flat indices.

    They are made a few planes at a time, so a large image's are never all in memory.
    """
    planes = (source_features if name == "source" else texture_features)(image, superpixels)
    return np.hstack([each.reshape(superpixels.size, -1)[pixels] for each in planes])
