"""Whether two runs' scores really differ: a paired bootstrap over the images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tmseg.metrics import boundary
from tmseg.metrics.classes import Confusion
from tmseg.metrics.objects import by_image, object_scores

RESAMPLES = 2000
_CONFIDENCE = 0.95

Document = Mapping[str, Any]
# From how often each image was drawn to some of the pooled scores.
Pool = Callable[[np.ndarray], dict[str, float]]


def resampled_scores(document: Document, keys: Sequence[str], seed: int) -> dict[str, np.ndarray]:
    """Each score that the document's counts allow, pooled again over each resample of `keys`.

    Thresholds and matches are chosen again too. One seed draws the same images for every run.
    """
    pools, rng = list(_pools(document, keys)), np.random.default_rng(seed % 2**64)

    def pooled(weights: np.ndarray) -> dict[str, float]:
        return {name: value for pool in pools for name, value in pool(weights).items()}

    # Counts that do not give the stored score say nothing of its spread.
    names = [
        name
        for name, value in pooled(np.ones(len(keys))).items()
        if abs(value - document["scores"].get(name, np.inf)) < 1e-6
    ]
    draws = (rng.integers(len(keys), size=len(keys)) for _ in range(RESAMPLES))
    rows = [pooled(np.bincount(draw, minlength=len(keys)).astype(float)) for draw in draws]
    return {name: np.array([row[name] for row in rows]) for name in names}


def interval(differences: np.ndarray, images: int) -> tuple[float, float]:
    """Hesterberg's expanded percentile interval; the plain one is too narrow for few images."""
    from scipy.special import ndtr, stdtrit

    tail = ndtr(np.sqrt(images / (images - 1)) * stdtrit(images - 1, (1 - _CONFIDENCE) / 2))
    low, high = np.quantile(differences, [tail, 1 - tail])
    return float(low), float(high)


def _pools(document: Document, keys: Sequence[str]) -> Iterator[Pool]:
    rows = [document["images"][key] for key in keys]
    counts = [document.get("counts", {}).get(key, {}) for key in keys]

    def stacked(table: list[Mapping[str, Any]], name: str) -> np.ndarray | None:
        has = all(name in each for each in table)
        return np.array([each[name] for each in table], float) if has else None

    areas = stacked(counts, "area")
    # With one level there is no threshold to choose, and an image's own score is enough.
    one_level = () if document.get("best_thresholds") else ("pri", "vi")
    for name in ("pair_f1", "ari", "pri_ois", "vi_ois", *one_level):
        if (values := stacked(rows, name)) is not None:
            yield _best_mean(name, values[:, None], np.ones(len(keys)))
    if areas is not None:
        for name in ("covering_ois", "covering_best"):
            if (values := stacked(rows, name)) is not None:
                yield _best_mean(name, values[:, None], areas)
        for name in ("covering", "pri", "vi"):
            if name not in one_level and (curves := stacked(counts, name)) is not None:
                yield _best_mean(name, curves, areas if name == "covering" else np.ones(len(keys)))
    if all("overlaps" in each for each in counts):
        yield _class_pool(counts, document["settings"]["match"])
    if (edges := stacked(counts, "boundaries")) is not None:
        yield _boundary_pool(edges)
    if all("objects" in each for each in counts):
        yield partial(object_scores, by_image(each["objects"] for each in counts))


def _best_mean(name: str, curves: np.ndarray, sizes: np.ndarray) -> Pool:
    best = np.min if name.startswith("vi") else np.max
    return lambda weights: {name: float(best(weights * sizes @ curves) / (weights @ sizes))}


def _weighted(tables: list[Any]) -> Callable[[np.ndarray], Confusion]:
    rows = np.concatenate([np.array(table, np.int64).reshape(-1, 3) for table in tables])
    image = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    pairs, positions = np.unique(rows[:, :2], axis=0, return_inverse=True)
    (labels, classes), positions = pairs.T, positions.ravel()
    return lambda w: Confusion(labels, classes, np.bincount(positions, rows[:, 2] * w[image]))


def _class_pool(counts: list[Mapping[str, Any]], match: str) -> Pool:
    overlaps, bands = (_weighted([each[name] for each in counts]) for name in ("overlaps", "bands"))

    def pool(weights: np.ndarray) -> dict[str, float]:
        table = overlaps(weights)
        if match != "none":
            table = table.assigned(table.assignment(match))
        return table.areas().means() | {"boundary_iou": float(bands(weights).areas().iou.mean())}

    return pool


def _boundary_pool(counts: np.ndarray) -> Pool:
    levels = np.arange(counts.shape[1], dtype=float)
    best = boundary.own_best_counts(counts, levels)

    def pool(weights: np.ndarray) -> dict[str, float]:
        pooled = np.tensordot(weights, counts, 1)
        return boundary.summarise_pooled(pooled, weights @ best, levels).scores

    return pool
