"""How good a model is, and how sure it should be, by the pixels that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.iou import iou
from tmseg.supervised.holdout import FitResult, class_counts
from tmseg.supervised.task import softmax

# With fewer pixels than this, a class's IoU would be mostly chance.
_ENOUGH_PIXELS = 30
# With more of a class than this held out, too little was left to teach it.
_MOST_HELD = 0.92
# The sharpness is fitted on about so many log-odds. Fifteen bins are usual for calibration errors.
_SAMPLED_VALUES, _BINS = 400_000, 15
# The sharpnesses that are tried. A few images cannot justify a larger change.
_SHARPNESSES = np.geomspace(1 / 3, 3, 31)


class Estimate(NamedTuple):
    """A model's held-out scores. The arrays have one for each class, or NaN if it is unknown."""

    ious: np.ndarray
    areas: np.ndarray  # Found over true.
    sharpness: float = 1.0  # The factor on the log-odds under which the truth is likeliest.
    # The mean gap between the likeliest class's probability and how often it is right.
    calibration_error: float = np.nan

    @classmethod
    def of(cls, fit: FitResult) -> "Estimate":
        """Score the held-out maps of a fit."""
        held_out = [(maps, labels, fair) for _, maps, labels, fair in fit.held_out]
        return cls.of_maps(held_out, fit.model.task.classes, fit.held_shares)

    @classmethod
    def of_maps(
        cls,
        held_out: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray | None]],
        count: int,
        held_shares: np.ndarray | float = 0,
    ) -> "Estimate":
        """Score maps of `count` classes, each with its labels and any fair maps of `HeldOut`."""
        if not held_out:
            return cls(np.full(count, np.nan), np.full(count, np.nan))
        parts = []
        for maps, labels, fair in held_out:
            scored, known = maps if fair is None else fair, labels != VOID
            parts.append((labels[known], maps[known][:, :count], scored[known][:, :count]))
        true, log_odds, fair_odds = map(np.concatenate, zip(*parts))
        right, size, found = class_counts(true, fair_odds.argmax(axis=1), count)
        testable = (size >= _ENOUGH_PIXELS) & (held_shares < _MOST_HELD)
        # One class alone cannot be mistaken for another, which would flatter it.
        size = np.where(testable & (testable.sum() > 1), size, np.nan)
        ious, areas = iou(right, size, found), found / size
        if np.isnan(size).all():
            return cls(ious, areas)
        sample = np.flatnonzero(testable[true])[:: len(true) * count // _SAMPLED_VALUES + 1]
        # The error is measured on each half with the sharpness that the other half chose.
        halves = np.array_split(sample, 2)
        factors = (_sharpness(fair_odds[other], true[other]) for other in reversed(halves))
        chances = np.vstack([softmax(f * fair_odds[half]) for f, half in zip(factors, halves)])
        error = calibration_error(chances, true[sample])
        return cls(ious, areas, _sharpness(log_odds[sample], true[sample]), error)


def _sharpness(log_odds: np.ndarray, true: np.ndarray) -> float:
    """The factor on the (pixels, classes) log-odds under which the true classes are likeliest."""

    def surprise(sharpness: float) -> float:
        chances = softmax(np.float32(sharpness) * log_odds.T.copy(), axis=0)
        return -np.log(chances[true, np.arange(len(true))] + 1e-12).mean()

    return float(min(_SHARPNESSES, key=surprise))


def calibration_error(probabilities: np.ndarray, true: np.ndarray) -> float:
    """The expected calibration error of (pixels, classes) probabilities, in equal bins."""
    sureness = probabilities.max(axis=1)
    gaps = sureness - (probabilities.argmax(axis=1) == true)
    bins = np.minimum(sureness * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(true))
