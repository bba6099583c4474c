"""The Berkeley benchmark's boundary scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.metrics import checks


class Point(NamedTuple):
    """A point on a precision-recall curve."""

    threshold: float
    recall: float
    precision: float
    f: float


class BoundarySummary(NamedTuple):
    """The scores of a set of images."""

    ods: Point
    ois: Point  # Each image has its own threshold, so this one's is NaN.
    average_precision: float
    curve: np.ndarray  # (levels, 4): threshold, recall, precision, F
    r50: float  # The recall where precision falls to 0.5.

    @property
    def scores(self) -> dict[str, float]:
        """The four scores, under their names in a score file."""
        best = {"boundary_ods": self.ods.f, "boundary_ois": self.ois.f}
        return best | {"boundary_ap": self.average_precision, "boundary_r50": self.r50}


def even_thresholds(count: int) -> np.ndarray:
    """k / (count + 1), rounded as in the benchmark: that decides whether 85 / 255 reaches 1 / 3."""
    ScoreSettings(thresholds=count)
    first = 1 / (count + 1)
    return first + np.arange(count) * (1 - first - first) / max(count - 1, 1)


def level_sets(strength: np.ndarray, thresholds: np.ndarray) -> Iterator[np.ndarray]:
    """The pixels at or above each threshold."""
    thresholds = checks.rising(thresholds, "thresholds")
    levels = thresholds.searchsorted(checks.strength_map(strength, "strength"), side="right")
    levels = levels.astype(np.min_scalar_type(len(thresholds)))
    return (levels > level for level in range(len(thresholds)))


def boundary_counts(
    masks: Iterable[np.ndarray],
    annotators: Sequence[np.ndarray],
    tolerance: float = ScoreSettings.tolerance,
    ignored: np.ndarray | None = None,
) -> np.ndarray:
    """Thin each (H, W) boolean map and match it to each annotator's thin boolean map.

    Returns (levels, 4): matched true pixels, true pixels, matched predictions, predictions.
    Predictions on `ignored` pixels do not count.
    """
    from tmseg.maps.thinning import thin
    from tmseg.metrics.matching import Matcher

    ScoreSettings(tolerance=tolerance)
    annotators = [checks.binary_map(each, "each of annotators") for each in annotators]
    if not annotators:
        raise DataError("annotators must hold at least one map")
    ignored = None if ignored is None else checks.binary_map(ignored, "ignored")
    radius = tolerance * math.hypot(*annotators[0].shape)
    true_pixels = [np.flatnonzero(annotator) for annotator in annotators]
    counts: list[tuple[int, ...]] = []
    previous = None
    for given in masks:
        mask = checks.binary_map(given, "each of masks")
        for other in annotators if ignored is None else [*annotators, ignored]:
            checks.same_shape(mask, other)
        if previous is not None and np.array_equal(mask, previous):
            counts.append(counts[-1])
            continue
        previous = mask
        matcher = Matcher(thin(mask) if ignored is None else thin(mask) & ~ignored, radius)
        matched = np.array([matcher.match(pixels) for pixels in true_pixels])
        correct = matched.any(axis=0)
        counts.append((matched.sum(), sum(map(len, true_pixels)), correct.sum(), correct.size))
    if not counts:
        raise DataError("masks must hold at least one map")
    return np.array(counts, np.int64)


def _f(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-300)


def precision_recall(counts: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(levels, 4): threshold, recall, precision, F. Finding nothing where nothing is scores 1."""
    found, true, correct, predicted = counts.T
    nothing = (true == 0) & (predicted == 0)
    recall = found / np.maximum(true, 1) + nothing
    precision = correct / np.maximum(predicted, 1) + nothing
    return np.column_stack([thresholds, recall, precision, _f(recall, precision)])


def best_point(curve: np.ndarray) -> Point:
    """The first best F, with 100 points interpolated between neighbouring thresholds."""
    share = np.linspace(0, 1, 100)[:, None]
    between = curve[:-1, None] + share * np.diff(curve, axis=0)[:, None]
    points = np.concatenate([curve[:1], between.reshape(-1, 4)])
    points[:, 3] = _f(points[:, 1], points[:, 2])
    return Point(*points[points[:, 3].argmax()].tolist())


def average_precision(curve: np.ndarray) -> float:
    """The area under a `precision_recall` curve, sampled at 101 recalls as in the benchmark."""
    # Of equal recalls, the highest threshold's precision stands.
    recalls, positions = np.unique(curve[::-1, 1], return_index=True)
    sampled = np.interp(np.arange(101) / 100, recalls, curve[::-1, 2][positions], left=0, right=0)
    return float(sampled.sum() / 100) if len(recalls) > 1 else 0.0


def recall_at_half_precision(curve: np.ndarray) -> float:
    """R50. As in papers, a curve whose precision stays above 0.5 gets its end's recall."""
    _, recall, precision, _ = curve[curve[:, 0].argsort()].T
    if not (precision >= 0.5).any():
        return 0.0
    last = int((precision >= 0.5).argmax())
    around = slice(max(last - 1, 0), last + 1)
    return float(np.interp(0.5, precision[around], recall[around]))


def own_best_counts(counts: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Of (images, levels, 4) counts, each image's at its first best threshold."""
    return np.array([c[precision_recall(c, thresholds)[:, 3].argmax()] for c in counts])


def summarise_pooled(
    counts: np.ndarray, best_counts: np.ndarray, thresholds: np.ndarray
) -> BoundarySummary:
    """The scores from the sums over images of their counts and of `own_best_counts`."""
    curve = precision_recall(counts, thresholds)
    ois = Point(*precision_recall(best_counts[None], np.array([np.nan]))[0].tolist())
    area, r50 = average_precision(curve), recall_at_half_precision(curve)
    return BoundarySummary(best_point(curve), ois, area, curve, r50)


def summarise_boundaries(counts: Sequence[np.ndarray], thresholds: np.ndarray) -> BoundarySummary:
    """ODS, OIS, AP and R50 from each image's `boundary_counts`."""
    thresholds = checks.rising(thresholds, "thresholds")
    stacked = checks.count_tables(counts, "counts", len(thresholds))
    best = own_best_counts(stacked, thresholds)
    return summarise_pooled(stacked.sum(axis=0), best.sum(axis=0), thresholds)
