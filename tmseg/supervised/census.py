"""What the masks hold, and what follows from that before any image is described."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.records import VOID

FOLDS = 5
# The working sizes on offer. The last is taken if the others lose too much of some class.
_SIDES = 1024, 2048, 4096
_KEPT, _ENOUGH_PIXELS = 0.9, 500
# Masks that cover less than this are taken for strokes.
_SPARSE = 0.25
# A class weighs its size to the power of minus this. Strokes tell nothing of a class's size.
_BALANCE, _STROKE_BALANCE = 0.6, 1.0


class Count(NamedTuple):
    """One mask's pixels by class id, and how many each working size would give to another."""

    size: tuple[int, int]
    pixels: dict[int, int]
    lost: list[dict[int, int]]

    @classmethod
    def of(cls, mask: np.ndarray) -> "Count":
        lost = [
            _tally(mask[_changed(mask, side)]) for side in _SIDES[:-1] if side < max(mask.shape)
        ]
        return cls((mask.shape[0], mask.shape[1]), _tally(mask[mask != VOID]), lost)


def _tally(ids: np.ndarray) -> dict[int, int]:
    return dict(zip(*(part.tolist() for part in np.unique(ids, return_counts=True))))


def _changed(mask: np.ndarray, side: int) -> np.ndarray:
    small = [max(round(length * side / max(mask.shape)), 1) for length in mask.shape[::-1]]
    copy = mask
    for size in (small, mask.shape[::-1]):
        copy = cv2.resize(copy, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return (copy != mask) & (copy != VOID) & (mask != VOID)


@dataclass(frozen=True)
class Census:
    keys: list[str]  # Ordered so that the first few show every class, as often as can be.
    ids: np.ndarray  # The classes that have pixels.
    pixels: np.ndarray  # (keys, classes)
    sizes: np.ndarray  # (keys, 2)
    max_side: int

    @classmethod
    def of(cls, counts: dict[str, Count]) -> "Census":
        totals = sum((Counter(each.pixels) for each in counts.values()), Counter[int]())
        ids, keys = sorted(totals), list(counts)
        pixels = np.array([[counts[key].pixels.get(id_, 0) for id_ in ids] for key in keys])
        order = _varied_first(pixels > 0)
        sizes = np.array([counts[key].size for key in keys])
        side = _working_side(list(counts.values()), totals)
        keys = [keys[n] for n in order]
        return cls(keys, np.array(ids, np.int32), pixels[order], sizes[order], side)

    @property
    def area(self) -> float:
        return float(np.median(self.sizes.prod(axis=1)))

    @property
    def shares(self) -> np.ndarray:
        return self.pixels / self.sizes.prod(axis=1, keepdims=True)

    @property
    def sparse(self) -> bool:
        return bool(self.shares.sum(axis=1).mean() < _SPARSE)

    @property
    def balance(self) -> np.ndarray:
        """Each class's weight."""
        return self.shares.sum(axis=0) ** -(_STROKE_BALANCE if self.sparse else _BALANCE)

    @property
    def by_image(self) -> bool:
        """Whether there are enough images to hold out whole ones."""
        return len(self.keys) > 2 or (len(self.keys) == 2 and bool(self.pixels.all()))

    @property
    def held_out(self) -> str:
        return "images" if self.by_image else "strokes" if self.sparse else "blocks"


def _working_side(counts: list[Count], totals: Counter[int]) -> int:
    for place, side in enumerate(_SIDES[:-1]):
        lost = sum((Counter(c.lost[place]) for c in counts if c.lost[place:]), Counter[int]())
        if all(n <= (1 - _KEPT) * totals[i] or totals[i] < _ENOUGH_PIXELS for i, n in lost.items()):
            return side
    return _SIDES[-1]


def _varied_first(present: np.ndarray, first: int = 64) -> list[int]:
    """Greedily, the images that have most of the classes seen least so far; then the others."""
    seen, order = np.zeros(present.shape[1]), list[int]()
    for _ in range(min(first, len(present))):
        worth = present @ 0.25**seen
        worth[order] = -1
        order.append(int(worth.argmax()))
        seen += present[order[-1]]
    return order + sorted(set(range(len(present))) - set(order))
