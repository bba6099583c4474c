"""Object scores. One matching lies behind them all, and behind the picture of the errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.iou import iou
from tmseg.maps.overlaps import largest, overlaps, summed, totals

_RECALLS = "recall_small", "recall_middling", "recall_large"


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
    axes: int = 2  # 3 where the objects are bodies.

    @classmethod
    def of(
        cls, found: np.ndarray, labels: np.ndarray, true: np.ndarray, classes: np.ndarray
    ) -> "ObjectOverlaps":
        """From one plane's found objects and their labels, and true objects and their classes."""
        pairs = overlaps(found, np.where(classes == VOID, VOID, true))
        return cls(pairs, overlaps(found, labels), overlaps(true, classes))

    @classmethod
    def total(cls, planes: Mapping[int, "ObjectOverlaps"]) -> "ObjectOverlaps":
        """Those of a stack, from the planes that have truth, by their index in Z.

        Where planes have none, nobody knows which sections are one body. So each run of
        neighbouring planes is scored by itself, with numbers of its own.
        """
        starts = [z for z in sorted(planes) if z - 1 not in planes]

        def joined(table: str, numbered: int) -> np.ndarray:
            """The planes' tables as one. The first `numbered` columns hold objects' numbers."""
            tables = [getattr(each, table) for each in planes.values()]
            run = np.repeat(np.searchsorted(starts, list(planes), "right"), list(map(len, tables)))
            rows = np.concatenate(tables)
            for numbers in rows.T[:numbered]:
                numbers[:] = np.where(numbers > 0, (numbers - 1) * len(starts) + run, numbers)
            return summed(*rows.T)

        axes = 3 if len(planes) > len(starts) else 2
        return cls(joined("pairs", 2), joined("labels", 1), joined("classes", 1), axes)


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
        ious, both = iou(common, *areas), (pairs > 0).all(axis=1)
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


def object_bias(images: Iterable[ObjectOverlaps]) -> dict[str, float]:
    """Which way the found objects err, pooled over the images. Empty with no true object.

    `count_bias` and `size_bias` are found over true, less 1: of the count, and of the median
    diameter. The recalls are those of the smallest, middle and largest third of the true objects.
    """
    found, true, matched = list[float](), list[float](), list[bool]()
    for tables in images:
        matching, rows = Matching.of(tables.pairs), tables.pairs[tables.pairs[:, 1] != VOID]
        for side, sizes in enumerate((found, true)):
            numbers, first = np.unique(rows[:, side], return_index=True)
            counted = first[np.isin(numbers, (matching.found, matching.true)[side])]
            sizes += (totals(rows[:, side], rows[:, 2])[counted] ** (1 / tables.axes)).tolist()
        matched += np.isin(matching.true, matching.pairs[:, 1]).tolist()
    if not true:
        return {}
    bias = {"count_bias": len(found) / len(true) - 1}
    if found:
        bias["size_bias"] = float(np.median(found) / np.median(true) - 1)
    thirds = np.array_split(np.array(matched)[np.argsort(true, kind="stable")], 3)
    recalls = zip(_RECALLS, thirds) if len(true) > 2 else ()
    return bias | {name: float(each.mean()) for name, each in recalls}


def bias_lines(scores: Mapping[str, float]) -> list[str]:
    """The figures of `object_bias` among these scores, in words for a log or a table."""
    names = {"count_bias": "count", "size_bias": "median size"}
    biases = {word: scores[name] for name, word in names.items() if name in scores}
    ratios = [f"{word} {1 + bias:.2f} ({bias:+.0%})" for word, bias in biases.items()]
    recalls = [f"{n.removeprefix('recall_')} {scores[n]:.2f}" for n in _RECALLS if n in scores]
    lines = {"found over true": ratios, "recall by size": recalls}
    return [f"{title}: {', '.join(figures)}" for title, figures in lines.items() if figures]


def plain_object_scores(maps: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """The scores and the bias of pairs of a found and a true map of numbers, whatever the classes.

    Maps of (Z, Y, X) are scored as bodies. A plane that was not drawn is all VOID in the truth.
    """
    images = []
    for found, true in maps:
        pairs = enumerate(zip(*(np.reshape(m, (-1, *m.shape[-2:])) for m in (found, true))))
        if planes := {z: ObjectOverlaps.of(f, f, t, t) for z, (f, t) in pairs if t.max() != VOID}:
            images.append(ObjectOverlaps.total(planes))
    if not images:
        return {}
    return object_scores(by_image(object_counts(each)[0] for each in images)) | object_bias(images)
