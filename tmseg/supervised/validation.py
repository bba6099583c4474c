"""Cross-validation: every labelled pixel is judged by a model that never saw its fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tmseg.supervised.census import FOLDS
from tmseg.supervised.lessons import Lesson, Probes
from tmseg.supervised.ridge import scores_of

# With fewer labelled pixels than this, a class's IoU would be mostly chance.
_ENOUGH_PIXELS = 30
# With more of a class than this in one fold, too little is left to teach it when that is held out.
_MOST_IN_ONE_FOLD = 0.92


@dataclass(frozen=True)
class Mark:
    """How a model did on what was held out."""

    tables: np.ndarray  # (folds, true class, given class) pixels
    testable: np.ndarray

    @property
    def ious(self) -> np.ndarray:
        """Each class's IoU, or NaN where it cannot be told."""
        return np.where(self.testable, _ious(self.tables.sum(axis=0)), np.nan)

    @property
    def mean(self) -> float:
        """The mean IoU of the classes that can be told, or 0 if none can."""
        return float(self.ious[self.testable].mean()) if self.testable.any() else 0.0

    def lead(self, other: "Mark", errors: float) -> float:
        """The gain in mean IoU, less this many of its standard errors (jackknife over folds)."""
        if not self.mean:
            return 0.0
        own, others = (_ious(m.tables.sum(axis=0) - m.tables) for m in (self, other))
        gains = (own - others)[:, self.testable].mean(axis=1)
        return self.mean - other.mean - errors * float(gains.std()) * (len(gains) - 1) ** 0.5


def _ious(tables: np.ndarray) -> np.ndarray:
    right = tables.diagonal(axis1=-2, axis2=-1)
    return right / np.maximum(tables.sum(axis=-2) + tables.sum(axis=-1) - right, 1e-6)


@dataclass(frozen=True)
class Examination:
    """The probes of some lessons, joined."""

    lessons: Sequence[Lesson]
    probes: Probes
    testable: np.ndarray  # (classes,) whether a class can be held out and still be taught

    @classmethod
    def of(cls, lessons: Sequence[Lesson], taught: np.ndarray) -> "Examination":
        """`taught` is (folds, classes): how much of each class each fold has."""
        probes = Probes(*map(np.concatenate, zip(*(each.probes or () for each in lessons))))
        pixels = np.bincount(probes.classes, probes.weights, taught.shape[1])
        spread = taught.max(axis=0) < _MOST_IN_ONE_FOLD * taught.sum(axis=0)
        testable = spread & (pixels >= _ENOUGH_PIXELS)
        # One class alone cannot be mistaken for another, which would flatter it.
        return cls(lessons, probes, testable & (testable.sum() > 1))

    @property
    def folds(self) -> list[int]:
        return np.unique(self.probes.folds).tolist()

    @property
    def decisive(self) -> bool:
        """Whether it can tell a better model from a worse."""
        return bool(self.testable.any())

    def scores(self, weights: Mapping[int, np.ndarray]) -> np.ndarray:
        """Each probe's scores under the weights that were fitted without its fold."""
        parts = []
        for lesson in self.lessons:
            assert lesson.probes
            assert lesson.mixing is not None
            folds, tokens = lesson.probes.folds, lesson.tokens.astype(np.float32)
            part = np.empty((len(folds), next(iter(weights.values())).shape[1]), np.float32)
            for fold in np.unique(folds).tolist():
                part[folds == fold] = lesson.mixing[folds == fold] @ scores_of(
                    weights[fold], tokens
                )
            parts.append(part)
        return np.concatenate(parts)

    def mark(self, scores: np.ndarray) -> Mark:
        count, (classes, weights, folds, _) = len(self.testable), self.probes
        cells = (folds * count + classes) * count + scores.argmax(axis=1)
        tables = np.bincount(cells, weights * self.testable[classes], FOLDS * count**2)
        return Mark(tables.reshape(FOLDS, count, count)[self.folds], self.testable)
