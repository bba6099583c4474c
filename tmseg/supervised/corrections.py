"""Corrections of a trained model's log-odds, measured on the teaching images.

Training favours rare classes, which widens thin ones and leaves specks. Users publish areas and
counts, so both are put right afterwards.

A plan lists the corrections in the order in which they are fitted, and may list one twice. They
are applied in the order of `CORRECTIONS`, each once. The two orders differ, so a correction meets
nearly, but not exactly, the log-odds that it was fitted on. Stored models fix the applied order.

To add a correction, subclass `Correction`, list it in `CORRECTIONS`, and name it in `plan.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.bridges import add_bridges, bridge_lags
from tmseg.supervised.specks import drop_specks, speck_sizes
from tmseg.supervised.stored_arrays import StoredArrays

# Shifts are fitted on about this many log-odds, which bounds the time and not the accuracy.
_SAMPLED_VALUES = 600_000
# A class with fewer labelled pixels is not shifted, since its area is too uncertain to match.
_ENOUGH_PIXELS = 300
# Rounds of the fit, and the largest shift. A class that needs more was not learnt, and a larger
# shift would only hand it wrong pixels.
_ROUNDS, _MOST_SHIFT = 20, 2


class Evidence(NamedTuple):
    """What corrections are fitted on: a model's output for some teaching images, and the truth."""

    log_odds: Sequence[np.ndarray]  # (h, w, classes) for each image
    truths: Sequence[np.ndarray]  # (h, w) indices of classes, or VOID
    token_area: int  # In pixels of those maps.


@dataclass(frozen=True)
class Correction(ABC):
    """A change to the log-odds that is set by one number for each class."""

    values: np.ndarray

    name: ClassVar[str]  # In a plan and a manifest, and of its stored array.
    dtype: ClassVar[str] = "f4"

    @classmethod
    @abstractmethod
    def fit(cls, evidence: Evidence) -> Self:
        """The correction that brings the log-odds closest to the truth."""

    @abstractmethod
    def apply(self, log_odds: np.ndarray) -> None:
        """Change the (h, w, classes) log-odds in place."""

    def combined_with(self, earlier: "Correction") -> Self:
        """The correction to keep, if this one was fitted after an `earlier` one of its kind."""
        return self

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of it, by name."""
        return {self.name: self.values}

    @classmethod
    def from_arrays(cls, stored: StoredArrays, classes: int) -> Self:
        """The inverse of `arrays`."""
        return cls(stored.checked(cls.name, classes, kind=cls.dtype))


class AreaShifts(Correction):
    """Adds a constant to each class's log-odds, so that the class gets its true area."""

    name = "class_shifts"

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        """Shift each class by the logarithm of its true over its found area, again and again."""
        maps, truths, _ = evidence
        count, labelled = maps[0].shape[2], [each != VOID for each in truths]
        stride = sum(map(np.count_nonzero, labelled)) * count // _SAMPLED_VALUES + 1
        true = np.concatenate([each[known][::stride] for each, known in zip(truths, labelled)])
        log_odds = np.vstack([each[known][::stride] for each, known in zip(maps, labelled)])
        sizes, shifts = np.bincount(true, minlength=count), np.zeros(count, np.float32)
        for _ in range(_ROUNDS):
            found = np.bincount((log_odds + shifts).argmax(axis=1), minlength=count)
            shifts += np.log((sizes + 1) / (found + 1)) * (sizes >= _ENOUGH_PIXELS / stride)
            shifts.clip(-_MOST_SHIFT, _MOST_SHIFT, out=shifts)
        return cls(shifts)

    def apply(self, log_odds: np.ndarray) -> None:
        """Add the shifts."""
        log_odds += self.values

    def combined_with(self, earlier: Correction) -> Self:
        """The sum of both shifts, within the limit that holds for each."""
        return type(self)((earlier.values + self.values).clip(-_MOST_SHIFT, _MOST_SHIFT))


class Bridges(Correction):
    """Keeps thin classes whole across their faint stretches. See `bridges.py`."""

    name = "lags"  # A lag is how far the class may trail the winner, in log-odds, along a bridge.

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        """Find how faint a stretch of each thin class may be."""
        return cls(bridge_lags(evidence.log_odds, evidence.truths))

    def apply(self, log_odds: np.ndarray) -> None:
        """Let each thin class win along the centre lines of its faint stretches."""
        add_bridges(log_odds, self.values)


class Specks(Correction):
    """Removes small pieces of a class, up to a size where most are false. See `specks.py`."""

    name, dtype = "speck_sizes", "i8"

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        """Find each class's largest speck, which is at most a token's area."""
        maps, truths, token_area = evidence
        found = [each.argmax(axis=2) for each in maps]
        return cls(speck_sizes(found, truths, maps[0].shape[2], token_area))

    def apply(self, log_odds: np.ndarray) -> None:
        """Give each speck to the next likeliest class."""
        if self.values.any():
            drop_specks(log_odds, self.values)


# In the order in which they are applied. Bridges come before specks, since they join some up.
CORRECTIONS: dict[str, type[Correction]] = {c.name: c for c in (AreaShifts, Bridges, Specks)}


def fit_corrections(names: Sequence[str], evidence: Evidence) -> tuple[Correction, ...]:
    """Fit the named corrections in turn, each on the log-odds as those before it left them.

    The evidence's log-odds are changed in place. The result is in the order of `CORRECTIONS`.
    """
    fitted = dict[str, Correction]()
    for name in names:
        correction = CORRECTIONS[name].fit(evidence)
        for log_odds in evidence.log_odds:
            correction.apply(log_odds)
        fitted[name] = correction.combined_with(fitted[name]) if name in fitted else correction
    return tuple(fitted[name] for name in CORRECTIONS if name in fitted)
