"""One sparse table of overlaps, and every region score that follows from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmseg.core.compiler import kernel
from tmseg.core.records import VOID
from tmseg.maps.overlaps import overlaps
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
        merged = _merge(lookup[self.labels].astype(np.int64), self.regions, self.counts)
        return Contingency(merged[0], merged[1], merged[2], self.region_ids)

    def agreement(self, label_count: int) -> Agreement:
        """The scores of a table that is not empty and whose labels are below `label_count`."""
        return Agreement(*_agreement(self.labels, self.regions, self.counts, label_count))


@kernel
def _merge(
    labels: np.ndarray, regions: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    slot = np.full(labels.max() + 1, -1)
    new_labels, new_regions = np.empty_like(labels), np.empty_like(regions)
    new_counts, size = np.zeros_like(counts), 0
    for i, label in enumerate(labels):
        if slot[label] < 0 or new_regions[slot[label]] != regions[i]:
            slot[label], new_labels[size], new_regions[size] = size, label, regions[i]
            size += 1
        new_counts[slot[label]] += counts[i]
    return new_labels[:size], new_regions[:size], new_counts[:size]


@kernel
def _agreement(
    labels: np.ndarray, regions: np.ndarray, counts: np.ndarray, label_count: int
) -> tuple[float, float, float, float, np.ndarray, np.ndarray, np.ndarray]:
    label_areas, region_areas = np.zeros(label_count), np.zeros(regions[-1] + 1)
    for label, region, count in zip(labels, regions, counts):
        label_areas[label] += count
        region_areas[region] += count
    label_ious, region_ious = np.zeros_like(label_areas), np.zeros_like(region_areas)
    vi = 0.0
    for label, region, count in zip(labels, regions, counts):
        iou = count / (label_areas[label] + region_areas[region] - count)
        label_ious[label] = max(label_ious[label], iou)
        region_ious[region] = max(region_ious[region], iou)
        vi += count * math.log2(label_areas[label] / count * (region_areas[region] / count))
    pixels = counts.sum()
    both, predicted, true = _pairs(counts), _pairs(label_areas), _pairs(region_areas)
    every = pixels * (pixels - 1) / 2
    pair_f1 = ari = rand = 1.0
    if both != predicted or both != true:
        pair_f1 = 2 * both / (predicted + true)
        chance = predicted * true / every
        ari = (both - chance) / ((predicted + true) / 2 - chance)
        rand = 1 - (predicted + true - 2 * both) / every
    return pair_f1, ari, rand, vi / pixels, region_areas * region_ious, label_ious, label_areas


@kernel
def _pairs(sizes: np.ndarray) -> float:
    total = 0.0
    for size in sizes:
        total += size * (size - 1) / 2
    return total
