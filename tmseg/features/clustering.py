"""k-means whose result does not depend on the number of threads, unlike scikit-learn's."""

import numpy as np

from tmseg.core.compiler import kernel, vector_kernel
from tmseg.parallel import Workers

_BLOCK = 1024
_SEEDING_POINTS_PER_CENTRE = 40
# Lloyd's steps stop once one gains less than this share of the inertia.
_TOLERANCE = 3e-4


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The index of each (N, D) point's nearest (K, D) centre."""
    return _nearest(np.ascontiguousarray(points, np.float32), centres)[0]


def kmeans(
    points: np.ndarray,
    count: int,
    rng: np.random.Generator,
    workers: Workers | None = None,
    steps: int = 100,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """(count, D) float32 centres, by Lloyd's algorithm from `start`, or from greedy k-means++."""
    workers = workers or Workers(1)
    points = np.ascontiguousarray(points, np.float32)
    if start is None:
        subset = rng.permutation(len(points))[: max(2000, _SEEDING_POINTS_PER_CENTRE * count)]
        start = _seed(points[subset], count, rng)
    centres = start.astype(np.float32)
    blocks = [points[i : i + 4 * _BLOCK] for i in range(0, len(points), 4 * _BLOCK)]
    previous = np.inf

    def step(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return _totals(block, *_nearest(block, centres), count)

    for _ in range(steps):
        sums, sizes, inertia = (np.sum(part, axis=0) for part in zip(*workers.gather(step, blocks)))
        used = sizes > 0
        centres[used] = sums[used] / sizes[used, None]
        if inertia >= previous * (1 - _TOLERANCE):
            break
        previous = inertia
    return centres


def _seed(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    norms = (points**2).sum(axis=1)
    columns = np.ascontiguousarray(points.T)
    closest = np.full(len(points), np.inf, np.float32)
    candidates = rng.integers(len(points), size=1)
    chosen = []
    for _ in range(count):
        distances = norms[candidates, None] - 2 * points[candidates] @ columns + norms
        distances = np.minimum(np.maximum(distances, 0), closest)
        best = distances.sum(axis=1).argmin()
        chosen.append(candidates[best])
        closest = distances[best]
        cumulative = closest.cumsum(dtype=np.float64)
        candidates = cumulative.searchsorted(rng.random(2 + int(np.log(count))) * cumulative[-1])
    return points[chosen]


def _nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centres = np.ascontiguousarray(centres, np.float32)
    half_norms = (centres**2).sum(axis=1) / 2
    index, gain = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    for start in range(0, len(points), _BLOCK):
        block = slice(start, start + _BLOCK)
        _best_rows(centres @ points[block].T, half_norms, index[block], gain[block])
    return index, gain


@vector_kernel
def _best_rows(
    products: np.ndarray, half_norms: np.ndarray, index: np.ndarray, gain: np.ndarray
) -> None:
    """Points lie along the rows, so that the search runs in vector lanes."""
    gain[:] = -np.inf
    index[:] = 0
    for k in range(len(products)):
        row, offset, label = products[k], half_norms[k], np.int32(k)
        for i in range(len(row)):
            value = row[i] - offset
            better = value > gain[i]
            index[i] = label if better else index[i]
            gain[i] = value if better else gain[i]


@kernel
def _totals(
    points: np.ndarray, index: np.ndarray, gain: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, float]:
    sums, sizes, inertia = np.zeros((count, points.shape[1])), np.zeros(count), 0.0
    for i in range(len(points)):
        point, total = points[i], sums[index[i]]
        for d in range(len(point)):
            total[d] += point[d]
        sizes[index[i]] += 1
        inertia += _squared_norm(point) - 2 * gain[i]
    return sums, sizes, inertia


@vector_kernel
def _squared_norm(point: np.ndarray) -> np.float32:
    total = np.float32(0)
    for d in range(len(point)):
        total += point[d] * point[d]
    return total
