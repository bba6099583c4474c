"""Class scores, from one label-by-class table for the whole set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.maps.ids import compact
from tmseg.maps.iou import iou
from tmseg.maps.overlaps import summed
from tmseg.metrics import checks
from tmseg.metrics.contingency import Contingency

# In a table of boundary bands, the class of the pixels that lie in no true band.
OFF_BAND = -2
# Boundary IoU's published band width, as a share of the diagonal.
_BAND_WIDTH = 0.02


class ClassScores(NamedTuple):
    """Means are over the classes in the truth or, unmatched, in the prediction."""

    accuracy: float
    miou: float
    class_f1: float  # The mean Dice coefficient.
    classes: dict[int, dict[str, Any]]  # Class id: label, labels, pixels, iou, f1, accuracy.
    mean_accuracy: float  # The mean recall of the classes in the truth.


class Areas(NamedTuple):
    """For each class in either map: pixels that are right, true and predicted."""

    ids: np.ndarray
    common: np.ndarray
    true: np.ndarray
    predicted: np.ndarray

    @property
    def iou(self) -> np.ndarray:
        return iou(self.common, self.true, self.predicted)

    @property
    def dice(self) -> np.ndarray:
        return 2 * self.common / (self.true + self.predicted)

    def means(self) -> dict[str, float]:
        """The class scores of the whole table, by name."""
        present = self.true > 0
        dice = float(self.dice.mean())
        return {
            "accuracy": float(self.common.sum() / self.true.sum()),
            "mean_accuracy": float((self.common[present] / self.true[present]).mean()),
            "miou": float(self.iou.mean()),
            "class_f1": dice,
            "dice": dice,
        }


@dataclass(frozen=True)
class Confusion:
    """The pixels of each (label, class) pair that occurs."""

    labels: np.ndarray
    classes: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, images: Iterable[np.ndarray]) -> "Confusion":
        """Pool each image's `overlaps`."""
        labels, classes, pixels = summed(*np.concatenate(list(images)).T).T
        return cls(labels, classes, pixels.astype(float))

    def assignment(self, match: str) -> dict[int, int]:
        """The class that each label stands for. A label that stands for none is left out."""
        used = (self.labels != VOID) & (self.pixels > 0)
        labels, classes, pixels = self.labels[used], self.classes[used], self.pixels[used]
        if match == "none" or not used.any():
            return dict(zip(labels.tolist(), labels.tolist()))
        if match == "one-to-one":
            return _best_partners(labels, classes, pixels)
        # Each label's largest overlap comes last, and of equal ones the lowest class.
        order = np.lexsort((-classes, pixels))
        return dict(zip(labels[order].tolist(), classes[order].tolist()))

    def assigned(self, assignment: Mapping[int, int]) -> "Confusion":
        """The table with class ids for labels."""
        return replace(self, labels=translated(self.labels, assignment))

    def areas(self) -> Areas:
        """Of a table whose labels are class ids."""
        ids, positions = np.unique([self.classes, self.labels], return_inverse=True)
        rows, columns = positions.reshape(2, -1)
        common, true, predicted = (
            np.bincount(where, self.pixels * counted, len(ids))
            for where, counted in ((rows, rows == columns), (rows, True), (columns, True))
        )
        kept = (ids >= 0) & (true + predicted > 0)
        return Areas(ids[kept], common[kept], true[kept], predicted[kept])


def translated(labels: np.ndarray, assignment: Mapping[int, int]) -> np.ndarray:
    """The class of each of a list of labels, or VOID for one that stands for none."""
    return np.array([assignment.get(label, VOID) for label in labels.tolist()], np.int64)


def image_means(
    tables: Sequence[np.ndarray], assignment: Mapping[int, int] | None = None
) -> tuple[list[float], list[float]]:
    """Each image's accuracy and mean IoU, from one table in which no two images share a class."""
    labels, classes, pixels = np.concatenate(tables).T
    labels = labels if assignment is None else translated(labels, assignment)
    offsets = np.repeat(np.arange(len(tables)) << 32, list(map(len, tables)))
    labels, classes = (np.where(ids < 0, ids, ids + offsets) for ids in (labels, classes))
    areas = Confusion(labels, classes, pixels).areas()
    common, true, iou, present = (
        np.bincount(areas.ids >> 32, each) for each in (areas.common, areas.true, areas.iou, None)
    )
    return (common / true).tolist(), (iou / present).tolist()


def _best_partners(labels: np.ndarray, classes: np.ndarray, pixels: np.ndarray) -> dict[int, int]:
    """The one-to-one match with the most pixels in common."""
    from scipy import sparse
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    label_ids, columns = np.unique(labels, return_inverse=True)
    class_ids, rows = np.unique(classes, return_inverse=True)
    # A private column of negligible weight lets each class stay unmatched.
    every = np.arange(len(class_ids))
    weights = np.concatenate([pixels, np.full(len(every), 1 / (2 * len(every)))])
    places = np.array([np.r_[rows, every], np.r_[columns, len(label_ids) + every]], np.int32)
    table = sparse.csr_array((weights, tuple(places)))
    partner = min_weight_full_bipartite_matching(table, maximize=True)[1]
    matched = partner < len(label_ids)
    return dict(zip(label_ids[partner[matched]].tolist(), class_ids[matched].tolist()))


def overlaps(table: Contingency, label_ids: np.ndarray) -> np.ndarray:
    """(n, 3) rows of label id, class id and pixels."""
    columns = label_ids[table.labels], table.region_ids[table.regions], table.counts
    return np.column_stack(columns).astype(np.int64)


def band_overlaps(positions: np.ndarray, label_ids: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The `overlaps` of each region's inner band, for boundary IoU (Cheng et al., 2021).

    `positions` are those of `compact`. Void truth is cut out of both maps, so that its outline
    costs a right prediction nothing.
    """
    width = max(1, round(_BAND_WIDTH * np.hypot(*truth.shape)))
    known = truth != VOID
    positions = positions * known
    true_band = np.where(_near_an_edge(truth, width) | ~known, truth, np.int32(OFF_BAND))
    positions *= _near_an_edge(positions, width)
    return overlaps(Contingency.of(positions, true_band), label_ids)


def _near_an_edge(labels: np.ndarray, width: int) -> np.ndarray:
    """Pixels within `width` steps, diagonal ones too, of another label or of the outside."""
    import cv2

    near = np.ones(labels.shape, np.uint8)
    near[width:-width, width:-width] = 0
    across, down = np.zeros((2, *labels.shape), np.uint8)
    across[:, :-1], down[:-1] = labels[:, 1:] != labels[:, :-1], labels[1:] != labels[:-1]
    window = np.ones((2 * width + 1, 2 * width + 1), np.uint8)
    near |= cv2.dilate(across, window[:, 1:].copy(), anchor=(width, width))
    near |= cv2.dilate(down, window[1:], anchor=(width, width))
    return near.view(bool)


def match_classes(
    labels: Iterable[np.ndarray], truths: Iterable[np.ndarray], match: str = "one-to-one"
) -> ClassScores:
    """The class scores of (H, W) label maps with shared ids. Void truth (-1) is left out.

    `match` is "one-to-one", "many-to-one", or "none" where the labels are class ids.
    """
    ScoreSettings(match=str(match))
    images = []
    for found, truth in zip_longest(labels, truths):
        if found is None or truth is None:
            more = "truths than label maps" if found is None else "label maps than truths"
            raise DataError(f"there are more {more}")
        ids, positions = compact(checks.label_map(found, "each of labels"))
        table = Contingency.of(positions, checks.label_map(truth, "each of truths"))
        images.append(overlaps(table, ids))
    if not any(map(len, images)):
        raise DataError("there is no truth to score against, apart from void")
    confusion = Confusion.of(images)
    return class_scores(confusion, confusion.assignment(match))


def class_scores(confusion: Confusion, assignment: Mapping[int, int]) -> ClassScores:
    """The scores of each class and their means, once labels stand for the assigned classes."""
    areas = confusion.assigned(assignment).areas()
    labels_of: dict[int, list[int]] = {id_: [] for id_ in areas.ids.tolist()}
    for label in sorted(assignment):
        labels_of.get(assignment[label], []).append(label)
    classes, figures = {}, zip(areas.common, areas.true, areas.iou.tolist(), areas.dice.tolist())
    for (id_, labels), (common, true, overlap, dice) in zip(labels_of.items(), figures):
        row = {"label": labels[0] if labels else None, "labels": labels, "pixels": int(true)}
        recall = float(common / true) if true else None
        classes[id_] = row | {"iou": overlap, "f1": dice, "accuracy": recall}
    means = {name: value for name, value in areas.means().items() if name != "dice"}
    return ClassScores(classes=classes, **means)
