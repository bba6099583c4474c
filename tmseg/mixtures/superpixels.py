"""SLIC superpixels (Achanta et al., 2012), several times faster than scikit-image's."""

import cv2
import numpy as np

from tmseg.core.compiler import kernel, vector_kernel
from tmseg.features.handcrafted.filterbank import to_lab

COMPACTNESS = 10
_ROUNDS = 10


def find_superpixels(image: np.ndarray, count: int) -> np.ndarray:
    """About `count` connected superpixels of an (H, W, 3) RGB image, as int32 from 0."""
    from skimage.measure import label

    height, width = image.shape[:2]
    spacing = max((height * width / count) ** 0.5, 1)
    rows, columns = (max(round(side / spacing), 1) for side in (height, width))
    y, x = np.ogrid[:height, :width]
    clusters = (y * rows // height * columns + x * columns // width).astype(np.int32)
    reach = max(height / rows, width / columns)
    _cluster(np.stack(cv2.split(to_lab(image))), clusters, reach, COMPACTNESS / spacing)
    parts = label(clusters + 1, connectivity=1).astype(np.int32)
    return _absorb_fragments(parts, np.bincount(parts.ravel()), spacing**2 / 2)


@vector_kernel
def _cluster(lab: np.ndarray, clusters: np.ndarray, reach: float, weight: float) -> None:
    """k-means on colour and position, in which a centre looks only `reach` pixels around it."""
    height, width = clusters.shape
    count, squared_weight = clusters.max() + 1, np.float32(weight**2)
    best = np.empty((height, width), np.float32)
    across = np.empty(width, np.float32)
    for _ in range(_ROUNDS):
        sums = np.zeros((count, 6), np.float32)
        for y in range(height):
            for x in range(width):
                k = np.uint32(clusters[y, x])
                for channel in range(3):
                    sums[k, channel] += lab[channel, y, x]
                sums[k, 3] += y
                sums[k, 4] += x
                sums[k, 5] += 1
        best[:] = 1e30
        for centre in range(count):
            if not sums[centre, 5]:
                continue
            light, a, b, row, column = sums[centre, :5] / sums[centre, 5]
            left = np.uint64(max(column - reach, 0))
            right = np.uint64(min(column + reach + 1, width))
            for i in range(left, right):
                across[i] = squared_weight * (np.float32(i) - column) ** 2
            for y in range(int(max(row - reach, 0)), int(min(row + reach + 1, height))):
                down, own = squared_weight * (np.float32(y) - row) ** 2, np.int32(centre)
                for i in range(left, right):
                    dl, da, db = lab[0, y, i] - light, lab[1, y, i] - a, lab[2, y, i] - b
                    distance = dl * dl + da * da + db * db + down + across[i]
                    nearer = distance < best[y, i]
                    clusters[y, i] = own if nearer else clusters[y, i]
                    best[y, i] = distance if nearer else best[y, i]


@kernel
def _absorb_fragments(parts: np.ndarray, sizes: np.ndarray, smallest: float) -> np.ndarray:
    """A small part joins the one to the left of its first pixel, or above it."""
    final, used = np.full(len(sizes), -1, np.int32), 0
    for y in range(parts.shape[0]):
        for x in range(parts.shape[1]):
            part = parts[y, x]
            if final[part] < 0:
                if sizes[part] < smallest and (x or y):
                    final[part] = parts[y, x - 1] if x else parts[y - 1, x]
                else:
                    final[part] = used
                    used += 1
            parts[y, x] = final[part]
    return parts
