"""Labels as Python callers get them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.planes import Plane
from tmseg.core.records import Record, Source


class LabelArray(np.ndarray):
    """An array that remembers what its file would say: what its ids mean, and its pixel size.

    It holds object numbers where there are objects, and otherwise labels. A stack's planes come
    first. Arithmetic gives a plain array.
    """

    header: Header | None = None
    records: Sequence[Record] = ()

    @classmethod
    def of(cls, header: Header, records: Sequence[Record]) -> "LabelArray":
        """One image, or all the planes of a stack."""
        made = _values(records).view(cls)
        made.header, made.records = header, records
        return made

    @property
    def confidences(self) -> dict[int, float]:
        """By object number, how sure the network was of it, from 0 to 1.

        An object in several planes has the mean of theirs. Objects that were drawn have none.
        """
        listed = defaultdict(list)
        for record in self.records:
            for number, confidence in record.confidences.items():
                listed[number].append(confidence)
        present = np.unique(np.asarray(self)).tolist() if listed else []
        return {number: round(fmean(listed[number]), 3) for number in present if number in listed}

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, LabelArray):
            self.header, self.records = parent.header, parent.records

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain

    def as_records(self, key: str) -> list[Record] | None:
        """Its records, under a new key. None if it was changed, so that only its values count."""
        if self.header is None:
            return None
        if np.array_equal(self, _values(self.records)):
            return [_renamed(record, key) for record in self.records]
        if self.ndim != 2 or self.dtype.kind not in "iu" or not self.size:
            return None
        first, values = self.records[0], np.array(self, np.int32)
        arrays = {"labels": values}
        if "objects" in first.arrays:
            return None
        kept = ("calibration", "taught") if self.shape == first.geometry.size else ()
        notes = {name: first.notes[name] for name in kept if name in first.notes}
        return [Record(key, Kind.LABELS, Geometry.plain(self.shape), arrays, notes)]


def _values(records: Sequence[Record]) -> np.ndarray:
    maps = [r.geometry.expand(r.arrays.get("objects", r.arrays["labels"])) for r in records]
    return stacked(maps, records[0].plane)


def stacked(maps: Sequence[np.ndarray], plane: Plane | None) -> np.ndarray:
    """The maps of a stack's planes, with the axes in its file's order; or else the only map."""
    if plane is None:
        return maps[0]
    if len(maps) != math.prod(plane.shape):
        raise DataError(f"{plane.stack}: some of its planes cannot be read")
    stack = np.stack(maps).reshape(plane.shape + maps[0].shape)
    return stack.swapaxes(0, 1) if plane.z_first else stack


def _renamed(record: Record, key: str) -> Record:
    if record.plane is None:
        return replace(record, key=key)
    plane = replace(record.plane, stack=key)
    return replace(record, key=plane.key, notes=record.notes | {"plane": plane.to_json()})


def own_labels(maps: Mapping[str, Any]) -> Source | None:
    """The maps as a source, if tmseg made all of them."""
    found = [m.as_records(key) if isinstance(m, LabelArray) else None for key, m in maps.items()]
    if not (found and all(found)):
        return None
    header, *others = (each.header for each in maps.values())
    if any(_meaning(other) != _meaning(header) for other in others):
        header = replace(header, shared_ids=False, classes=None)
    return Source.of(header, [record for each in found for record in each or ()], "the labels")


def _meaning(header: Header) -> Any:
    return header.classes or header.facts.model
