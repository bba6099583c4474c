"""Specks: small pieces of a class, of sizes at which the model is mostly wrong."""

from collections.abc import Sequence

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.splitting import highest

# A piece is real if this share of it is right. Losing a real piece costs as much as keeping three
# false ones, so specks go up to the size at which over three quarters of them are false.
_RIGHT_SHARE, _REAL_WORTH = 0.25, 3
# Strokes miss most specks, so the truth cannot judge them. Pieces up to this area therefore also
# go, if every real piece is at least four times as large.
_NOISE = 3
# A piece of up to this area is a crumb if it lies on a true piece so many times as large. Its
# pixels are right, but it spoils the count and the sizes as a false piece does.
_CRUMB, _CRUMBS_IN_WHOLE = 10, 50


def speck_sizes(
    found: Sequence[np.ndarray], truths: Sequence[np.ndarray], classes: int, most: int
) -> np.ndarray:
    """For each class, the area up to which dropping its pieces does the most good, or 0."""
    gains, smallest = np.zeros((classes, most + 1)), np.full(classes, 4 * _NOISE)
    for labels, true in zip(found, truths):
        for kind in np.flatnonzero(np.bincount(labels.ravel())):
            numbers, areas = _pieces(labels == kind)
            known, right = (
                np.bincount(numbers[where], minlength=len(areas))
                for where in (true != VOID, true == kind)
            )
            wholes, whole_areas = _pieces(true == kind)
            beneath = highest(whole_areas[wholes] * (wholes > 0), numbers)
            right[(areas <= _CRUMB) & (beneath >= _CRUMBS_IN_WHOLE * areas)] = 0
            judged = (areas <= most) & (2 * known > areas) & (np.arange(len(areas)) > 0)
            worth = np.where(right >= _RIGHT_SHARE * known, -_REAL_WORTH, 1)
            np.add.at(gains[kind], areas[judged], worth[judged])
            smallest[kind] = areas[1:][right[1:] > 0].min(initial=smallest[kind])
    return np.maximum(gains.cumsum(axis=1).argmax(axis=1), smallest // 4)


def drop_specks(log_odds: np.ndarray, sizes: np.ndarray) -> None:
    """Give each speck of the (h, w, classes) maps to the next likeliest class, in place."""
    labels = log_odds.argmax(axis=2)
    # Twice, since a speck may become one of a class that has had its turn.
    for kind in np.tile(np.flatnonzero(sizes), 2):
        numbers, areas = _pieces(labels == kind)
        rows, columns = np.nonzero((areas <= sizes[kind])[numbers] & (numbers > 0))
        log_odds[rows, columns, kind] = np.sort(log_odds[rows, columns])[:, 0] - 1
        labels[rows, columns] = log_odds[rows, columns].argmax(axis=1)


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's piece, with 0 outside them, and the pieces' areas."""
    _, numbers, facts, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return numbers, facts[:, cv2.CC_STAT_AREA]
