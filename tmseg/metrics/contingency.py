"""One sparse table of overlaps, and every region score that follows from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.overlaps import overlaps, summed
from tmseg.metrics.checks import same_shape


class Agreement(NamedTuple):
    """How one label map agrees with one annotator's."""

    pair_f1: float
    ari: float
    pri: float  # The plain Rand index.
    vi: float  # In bits.
    covered: np.ndarray  # Each true region's area times its best IoU.
    label_ious: np.ndarray  # Each predicted region's best IoU.
    label_areas: np.ndarray


@dataclass(frozen=True)
class Contingency:
    """Pixel counts of the (label, true region) pairs that occur, sorted by true region."""

    labels: np.ndarray
    regions: np.ndarray  # Positions in `region_ids`.
    counts: np.ndarray
    region_ids: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, truth: np.ndarray) -> "Contingency":
        """`labels` are not negative. Pixels whose truth is void are left out."""
        same_shape(labels, truth)
        rows = overlaps(truth, labels)
        true, found, counts = rows[rows[:, 0] != VOID].T.copy()
        region_ids, regions = np.unique(true, return_inverse=True)
        return cls(found, regions, counts.astype(np.float64), region_ids)

    def relabelled(self, lookup: np.ndarray) -> "Contingency":
        """The table of `lookup[labels]`, without a further look at the pixels."""
        regions, labels, counts = summed(self.regions, lookup[self.labels], self.counts).T
        return Contingency(labels, regions, counts.astype(np.float64), self.region_ids)

    def agreement(self, label_count: int) -> Agreement:
        """The scores of a table that is not empty and whose labels are below `label_count`."""
        labels, regions, counts = self.labels, self.regions, self.counts
        areas, true_areas = np.bincount(labels, counts, label_count), np.bincount(regions, counts)
        own, true = areas[labels], true_areas[regions]
        ious = counts / (own + true - counts)
        label_ious, region_ious = np.zeros_like(areas), np.zeros_like(true_areas)
        np.maximum.at(label_ious, labels, ious)
        np.maximum.at(region_ious, regions, ious)
        vi = float((counts * np.log2(own / counts * (true / counts))).sum() / counts.sum())
        by_pairs = _pair_scores(*map(_pairs, (counts, areas, true_areas, counts.sum())))
        return Agreement(*by_pairs, vi, true_areas * region_ious, label_ious, areas)


def _pairs(sizes: np.ndarray) -> float:
    return float((sizes * (sizes - 1)).sum() / 2)


def _pair_scores(
    both: float, predicted: float, true: float, every: float
) -> tuple[float, float, float]:
    """F1, and the adjusted and the plain Rand index, from the pairs of pixels that are together."""
    if both == predicted == true:
        return 1.0, 1.0, 1.0
    chance = predicted * true / every
    ari = (both - chance) / ((predicted + true) / 2 - chance)
    return 2 * both / (predicted + true), ari, 1 - (predicted + true - 2 * both) / every
