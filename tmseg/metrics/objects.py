"""Object scores. One matching lies behind them all, and behind the picture of the errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.overlaps import largest, overlaps, summed, totals


class Outcome(IntEnum):
    """What became of an object."""

    NONE = 0
    MATCHED = 1
    MISSED = 2
    FALSE = 3
    MERGED = 4  # A found object holds most of two true ones or more.
    SPLIT = 5  # A true object holds most of two found ones or more.


class ObjectOverlaps(NamedTuple):
    """Three tables of `overlaps`. Those of a stack's planes add up to those of its bodies."""

    pairs: np.ndarray  # Found with true objects; 0 is the background, and VOID void truth.
    labels: np.ndarray  # Found objects with their labels.
    classes: np.ndarray  # True objects with their classes.

    @classmethod
    def of(
        cls, found: np.ndarray, labels: np.ndarray, true: np.ndarray, classes: np.ndarray
    ) -> "ObjectOverlaps":
        pairs = overlaps(found, np.where(classes == VOID, VOID, true))
        return cls(pairs, overlaps(found, labels), overlaps(true, classes))

    @classmethod
    def total(cls, planes: Iterable["ObjectOverlaps"]) -> "ObjectOverlaps":
        return cls(*(summed(*np.concatenate(tables).T) for tables in zip(*planes)))


@dataclass(frozen=True)
class Matching:
    """The objects that count, and the pairs with an IoU above a half, which cannot compete."""

    found: np.ndarray
    true: np.ndarray
    pairs: np.ndarray  # (n, 2) numbers: found, true.
    ious: np.ndarray
    merged: np.ndarray  # Pairs whose found object holds most of several true ones.
    split: np.ndarray  # Pairs whose true object holds most of several found ones.

    @classmethod
    def of(cls, rows: np.ndarray) -> "Matching":
        """Void is cut out of both maps. An unmatched object that lay mostly in it is left out."""
        is_void = rows[:, 1] == VOID
        in_void = rows[is_void & (2 * rows[:, 2] > totals(rows[:, 0], rows[:, 2])), 0]
        pairs, common = rows[~is_void, :2], rows[~is_void, 2]
        areas = [totals(numbers, common) for numbers in pairs.T]
        ious, both = common / (sum(areas) - common), (pairs > 0).all(axis=1)
        matched = both & (ious > 0.5)

        def several(holder: int) -> np.ndarray:
            held = both & (2 * common > areas[1 - holder])
            return pairs[held & (totals(pairs[:, holder], held) > 1)]

        found = np.union1d(np.setdiff1d(pairs[:, 0], [0, *in_void]), pairs[matched, 0])
        true = np.setdiff1d(pairs[:, 1], [0])
        return cls(found, true, pairs[matched], ious[matched], several(0), several(1))

    def outcomes(self, side: int) -> np.ndarray:
        """The `Outcome` of each found (0) or true (1) object."""
        numbers = (self.found, self.true)[side]
        among = [np.isin(numbers, each[:, side]) for each in (self.pairs, self.merged, self.split)]
        kinds = [Outcome.MATCHED, Outcome.MERGED, Outcome.SPLIT]
        return np.select(among, kinds, (Outcome.FALSE, Outcome.MISSED)[side])


def outcome_map(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each pixel's `Outcome`, as uint8: that of its true object, or else of its found one.

    `true` is VOID where the truth is void. Only outlines count here, not classes.
    """
    matching, result = Matching.of(overlaps(found, true)), np.zeros(found.shape, np.uint8)
    for side, (numbers, pixels) in enumerate(((matching.found, found), (matching.true, true))):
        inside = np.isin(pixels, numbers)
        result[inside] = matching.outcomes(side)[numbers.searchsorted(pixels[inside])]
    return result


def object_counts(
    tables: ObjectOverlaps, assignment: Mapping[int, int] | None = None
) -> tuple[np.ndarray, dict[str, int]]:
    """A row for each class, and how many objects had each outcome.

    A row has the class, its true and found objects, the matches above .5 and above .75, and the
    sum of their IoUs. With an `assignment` of labels to classes, a match must have the right
    class; without one, all objects are of class 0.
    """
    matching = Matching.of(tables.pairs)

    def classes(table: np.ndarray, numbers: np.ndarray, meaning: Any) -> np.ndarray:
        table = largest(table[table[:, 1] != VOID])
        ids = table[table[:, 0].searchsorted(numbers), 1].tolist()
        return np.array([0 if assignment is None else meaning(id_) for id_ in ids], int)

    found = classes(tables.labels, matching.found, lambda id_: (assignment or {}).get(id_, VOID))
    true = classes(tables.classes, matching.true, int)
    paired = true[matching.true.searchsorted(matching.pairs[:, 1])]
    right = paired == found[matching.found.searchsorted(matching.pairs[:, 0])]
    ids, ious = np.union1d(found, true), matching.ious * right
    columns = (true, None), (found, None), (paired, right), (paired, ious > 0.75), (paired, ious)
    rows = [np.bincount(ids.searchsorted(of), weights, len(ids)) for of, weights in columns]
    outcomes = np.bincount(matching.outcomes(1), minlength=len(Outcome))
    outcomes[Outcome.FALSE] = (matching.outcomes(0) == Outcome.FALSE).sum()
    tally = {"true": len(true), "found": len(found), "wrong_class": int((~right).sum())}
    tally |= {each.name.lower(): int(outcomes[each]) for each in Outcome if each}
    return np.column_stack([ids, *rows]), tally


def object_scores(counts: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float]:
    """From one row for each image, as `object_counts` gives them but without the class.

    An image with no true object has a count error of the number found.
    """
    weights = np.ones(len(counts)) if weights is None else weights
    true, found, matches = counts[:, :3].T
    either = true + found - matches
    precision = np.divide(matches, either, out=np.ones(len(counts)), where=either > 0)
    half = weights @ (true + found) / 2
    f1, f1_75, quality = weights @ counts[:, 2:] / half if half else np.ones(3)
    return {
        "object_f1": float(f1),
        "object_f1_75": float(f1_75),
        "object_ap": float(np.average(precision, weights=weights)),
        "panoptic_quality": float(quality),
        "count_error": float(np.average(abs(found - true) / np.maximum(true, 1), weights=weights)),
    }


def by_image(tables: Iterable[Any], only: int | None = None) -> np.ndarray:
    """What `object_scores` takes: each image's sums over its classes, or `only` one's."""
    each = (np.array(table, float).reshape(-1, 6) for table in tables)
    return np.array([rows[(only is None) | (rows[:, 0] == only), 1:].sum(0) for rows in each])


def plain_object_scores(maps: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """The scores of pairs of a found and a true map of numbers, whatever the objects' classes."""
    tables = (ObjectOverlaps.of(found, found, true, true) for found, true in maps)
    return object_scores(by_image(object_counts(each)[0] for each in tables))
