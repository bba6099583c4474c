"""Region scores of one image at each level, and their summary over a set."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.maps.ids import compact
from tmseg.metrics import checks
from tmseg.metrics.contingency import Contingency


class RegionCurves(NamedTuple):
    """One image's scores, averaged over annotators, each with one value per level."""

    pair_f1: np.ndarray
    ari: np.ndarray
    pri: np.ndarray
    vi: np.ndarray
    covering: np.ndarray
    reverse_covering: np.ndarray
    covering_best: float  # Each true region at its own best level.
    area: float  # Scored pixels over all annotators: the image's weight in covering.


class Best(NamedTuple):
    """A score over a set of images."""

    level: int
    ods: float
    ois: float
    curve: np.ndarray


class RegionSummary(NamedTuple):
    """The benchmark's region scores."""

    covering: Best
    pri: Best
    vi: Best
    covering_best: float


def region_curves(levels: Iterable[list[Contingency]]) -> RegionCurves:
    """Score each level's tables, one per annotator."""
    rows, best = [], 0.0
    for tables in levels:
        label_count = max(int(table.labels.max()) for table in tables) + 1
        each = [table.agreement(label_count) for table in tables]
        area = sum(table.counts.sum() for table in tables)
        covered = np.concatenate([agreement.covered for agreement in each])
        best = np.maximum(best, covered)
        label_areas = np.max([agreement.label_areas for agreement in each], axis=0)
        reverse = label_areas @ np.max([agreement.label_ious for agreement in each], axis=0)
        means = np.mean([agreement[:4] for agreement in each], axis=0)
        rows.append((*means, covered.sum() / area, reverse / label_areas.sum()))
    pair_f1, ari, pri, vi, covering, reverse = np.array(rows).T
    return RegionCurves(pair_f1, ari, pri, vi, covering, reverse, float(np.sum(best) / area), area)


def region_scores(labels: np.ndarray, annotators: Sequence[np.ndarray]) -> dict[str, float]:
    """`pair_f1`, `ari`, `pri`, `vi` and `covering` of one (H, W) label map.

    Void truth (-1) is left out; void in the prediction is one more region. The result is empty
    if all the truth is void.
    """
    positions = compact(checks.label_map(labels, "labels"))[1]
    truths = (checks.label_map(truth, "each of annotators") for truth in annotators)
    if not (tables := [Contingency.of(positions, truth) for truth in truths]):
        raise DataError("annotators must hold at least one map")
    if not (tables := [table for table in tables if table.counts.size]):
        return {}
    curves = region_curves([tables])
    return {name: float(getattr(curves, name)[0]) for name in RegionCurves._fields[:5]}


def summarise_regions(images: Sequence[RegionCurves]) -> RegionSummary:
    """Covering pools areas over images; PRI and VI are means over images."""
    areas = np.array([image.area for image in images])

    def best(name: str, sign: int, weights: np.ndarray | None = None) -> Best:
        values = sign * np.array([getattr(image, name) for image in images])
        curve = np.average(values, axis=0, weights=weights)
        ois = np.average(values.max(axis=1), weights=weights)
        return Best(int(curve.argmax()), abs(float(curve.max())), abs(float(ois)), np.abs(curve))

    covering_best = np.average([image.covering_best for image in images], weights=areas)
    covering = best("covering", 1, areas)
    return RegionSummary(covering, best("pri", 1), best("vi", -1), float(covering_best))
