"""Objects that come in pieces: a piece from each plane, window or block that they reach."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tmseg.core.records import Record
from tmseg.maps.overlaps import largest, overlaps, summed, totals
from tmseg.maps.regions import joined
from tmseg.maps.splitting import only


class Pieces:
    """Collects pieces and the links between them, and then gives each whole object a number."""

    def __init__(self) -> None:
        self.count = 0
        self.tables = [np.zeros((1, 3), np.int64)]  # Rows of a piece, a label and their pixels.
        self.links = [np.zeros((0, 2), np.int64)]  # Pairs of pieces that are one object.
        self.sure: dict[int, float] = {}  # Each piece's confidence, where it has one.

    def add(
        self, objects: np.ndarray, labels: np.ndarray, sure: Mapping[int, float], counted: Any = ...
    ) -> np.ndarray:
        """The map with its pieces numbered on from the earlier ones.

        Only the pixels in `counted` give them area, so that margins are not counted twice.
        """
        last = int(objects.max())
        self.sure |= {self.count + n: value for n, value in sure.items() if n <= last}
        pieces = np.where(objects > 0, objects + np.int32(self.count), 0)
        rows = overlaps(pieces[counted], labels[counted])
        self.tables.append(rows[rows[:, 0] > 0])
        self.count += last
        return pieces

    def join(self, min_area: float) -> tuple[np.ndarray, np.ndarray]:
        """By piece, its object's number, or 0 for a small one; and by number, the class."""
        whole = joined(size := self.count + 1, np.concatenate(self.links).T)
        pieces, labels, pixels = np.concatenate(self.tables).T
        numbers = only(whole, np.bincount(whole[pieces], pixels, size) >= max(min_area, 1))
        return numbers, largest(summed(numbers[pieces], labels, pixels))[:, 1]

    def confidences(self, numbers: np.ndarray) -> dict[int, float]:
        """By object, the mean of its pieces' confidences, weighted by their areas."""
        pieces, _, pixels = np.concatenate(self.tables).T
        sure = np.array([self.sure.get(piece, np.nan) for piece in pieces.tolist()])
        known = ~np.isnan(sure) & (numbers[pieces] > 0)
        owners, pixels = numbers[pieces[known]], pixels[known]
        means = totals(owners, pixels * sure[known]) / totals(owners, pixels)
        return dict(zip(owners.tolist(), means.tolist()))


def with_objects(
    record: Record,
    objects: np.ndarray,
    confidences: Mapping[int, float],
    mothers: Mapping[int, int] = {},
) -> Record:
    """The record with this map of objects, and the confidences and mothers of those in it."""
    shown = np.unique(objects).tolist() if confidences or mothers else []
    notes = {name: note for name, note in record.notes.items() if name != "mothers"}
    if daughters := {str(number): mothers[number] for number in shown if number in mothers}:
        notes["mothers"] = daughters
    record = replace(record, arrays=record.arrays | {"objects": objects}, notes=notes)
    return record.with_confidences({n: confidences[n] for n in shown if n in confidences})
