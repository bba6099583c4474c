"""Objects that were found plane by plane, or window by window, get one number each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.raster import Window
from tmseg.core.records import Record
from tmseg.maps.mosaic import Shelf, mosaic, within
from tmseg.maps.overlaps import largest, overlaps, summed, totals
from tmseg.maps.splitting import only

# Objects in neighbouring planes may be one if they share this much of the smaller.
_LEAST_OVERLAP = 0.25
_NO_PAIRS = np.zeros((0, 2), np.int64)


class _Pieces:
    """The parts of objects, numbered on from one plane or window to the next."""

    def __init__(self) -> None:
        self.count, self.tables, self.links = 0, [np.zeros((1, 3), np.int64)], [_NO_PAIRS]
        self.sure: dict[int, float] = {}

    def add(
        self, objects: np.ndarray, labels: np.ndarray, sure: Mapping[int, float], counted: Any = ...
    ) -> np.ndarray:
        """The map with its pieces' numbers. Only the pixels in `counted` give them area."""
        last = int(objects.max())
        self.sure |= {self.count + n: value for n, value in sure.items() if n <= last}
        pieces = np.where(objects > 0, objects + np.int32(self.count), 0)
        rows = overlaps(pieces[counted], labels[counted])
        self.tables.append(rows[rows[:, 0] > 0])
        self.count += last
        return pieces

    def join(self, min_area: int) -> tuple[np.ndarray, np.ndarray]:
        """By piece, its object's number, or 0 for a small one; and by number, the class."""
        links, size = np.concatenate(self.links), self.count + 1
        graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (size, size))
        joined = connected_components(graph, directed=False)[1]
        pieces, labels, pixels = np.concatenate(self.tables).T
        numbers = only(joined, np.bincount(joined[pieces], pixels, size) >= min_area)
        return numbers, largest(summed(numbers[pieces], labels, pixels))[:, 1]

    def confidences(self, numbers: np.ndarray) -> dict[int, float]:
        """By object, the mean of its pieces' confidences, weighted by their areas."""
        pieces, _, pixels = np.concatenate(self.tables).T
        sure = np.array([self.sure.get(piece, np.nan) for piece in pieces.tolist()])
        known = ~np.isnan(sure) & (numbers[pieces] > 0)
        owners, pixels = numbers[pieces[known]], pixels[known]
        means = totals(owners, pixels * sure[known]) / totals(owners, pixels)
        return dict(zip(owners.tolist(), means.tolist()))


class _Volume:
    """The planes of one moment, with their objects joined into bodies."""

    def __init__(self, planes: Iterable[Record], branching: bool, min_area: int) -> None:
        self.shelf, pieces, before = Shelf(), _Pieces(), None
        for record in planes:
            numbers = pieces.add(
                record.arrays["objects"], record.arrays["labels"], record.confidences
            )
            self.shelf.append(_with_objects(record, numbers))
            if before is not None:
                classes = dict(largest(np.concatenate(pieces.tables[-2:]))[:, :2].tolist())
                pieces.links.append(_pairs(overlaps(before, numbers), classes, classes, branching))
            before = numbers
        self.numbers, of_bodies = pieces.join(min_area)
        self.sure = pieces.confidences(self.numbers)
        self.classes = dict(enumerate(of_bodies.tolist()))

    def follow(self, earlier: "_Volume", used: int) -> int:
        """Take the numbers of the earlier bodies, or else those after `used`. Gives the last."""
        tables = [overlaps(a.arrays["objects"], b.arrays["objects"]) for a, b in zip(earlier, self)]
        old, own = _pairs(summed(*np.concatenate(tables).T), earlier.classes, self.classes).T
        numbers = np.zeros(len(self.classes), np.int32)
        numbers[own] = old
        new = np.flatnonzero(numbers == 0)[1:]
        numbers[new] = used + 1 + np.arange(len(new))
        self.numbers = numbers[self.numbers]
        self.sure = {int(numbers[body]): value for body, value in self.sure.items()}
        self.classes = dict(zip(numbers.tolist(), self.classes.values()))
        return used + len(new)

    def __iter__(self) -> Iterator[Record]:
        for record in map(self.shelf.__getitem__, range(len(self.shelf.ends) - 1)):
            objects = self.numbers[record.arrays["objects"]]
            shown = np.unique(objects).tolist() if self.sure else []
            sure = {number: self.sure[number] for number in shown if number in self.sure}
            yield _with_objects(record, objects).with_confidences(sure)


def _moment(record: Record) -> int:
    return plane.index[0] if (plane := record.plane) and "T" in plane.axes else 0


def _with_objects(record: Record, objects: np.ndarray) -> Record:
    return replace(record, arrays=record.arrays | {"objects": objects})


def _pairs(
    rows: np.ndarray, classes: dict[int, int], later: dict[int, int], every: bool = False
) -> np.ndarray:
    """Of the overlapping objects of one class, `every` pair, or else one to one, best IoU first."""
    first, second, common = rows.T
    areas = totals(first, common), totals(second, common)
    order = np.argsort(-common / (sum(areas) - common), kind="stable")
    enough = every | (common >= _LEAST_OVERLAP * np.minimum(*areas))
    pairs, ended, begun = [], set(), set()
    for one, other in rows[order[enough[order]], :2].tolist():
        is_free = every or not (one in ended or other in begun)
        if one and other and is_free and classes[one] == later[other]:
            pairs.append((one, other))
            ended.add(one)
            begun.add(other)
    return np.array(pairs, np.int64).reshape(-1, 2)


def linked(
    records: Iterable[Record], branching: bool = False, min_area: int = 1
) -> Iterator[Record]:
    """The records in their order, with each stack's objects numbered throughout the stack.

    With `branching`, all the objects of a class that overlap in Z are one body. Bodies of fewer
    than `min_area` pixels are dropped. In T, whole bodies are followed.
    """
    for stack, planes in groupby(records, lambda record: record.plane and record.plane.stack):
        if stack is None:
            yield from planes
            continue
        earlier, used = None, 0
        for _, moment in groupby(planes, _moment):
            volume = _Volume(moment, branching, min_area)
            used = volume.follow(earlier, used) if earlier else len(volume.classes) - 1
            yield from (earlier := volume)


class Tile(NamedTuple):
    """What was found in `outer`, which is `window` and a margin of a pixel or more."""

    window: Window
    outer: Window
    labels: np.ndarray
    objects: np.ndarray
    confidences: Mapping[int, float] = {}  # By number in `objects`.


def stitched(name: str, shape: tuple[int, ...], tiles: Iterable[Tile]) -> dict[str, Any]:
    """The arrays of `stitched_record`."""
    return stitched_record(name, shape, tiles).arrays


def stitched_record(
    name: str, shape: tuple[int, ...], tiles: Iterable[Tile], min_area: int = 1
) -> Record:
    """The labels, objects and confidences of a map whose tiles form a grid, and come row by row.

    Two tiles both see the pixels on either side of their seam. Objects that share most of theirs
    are one, and take the class of most of their pixels.
    """
    shelf, pieces, places = Shelf(), _Pieces(), []
    seams: dict[tuple[int, int, int], np.ndarray] = {}
    for window, outer, labels, objects, sure in tiles:
        inner = within(window, outer)
        numbers = pieces.add(objects, labels, sure, inner)
        shelf.append({"labels": labels[inner], "objects": numbers[inner]})
        places.append(window)
        for axis, lines in enumerate((numbers[:, inner[1]], numbers[inner[0]].T)):
            for edge in {window[axis].start, window[axis].stop} - {0, shape[axis]}:
                at, seam = edge - outer[axis].start, (axis, edge, window[1 - axis].start)
                if seam not in seams:
                    seams[seam] = lines[at - 1 : at + 1].copy()
                    continue
                first, second, common = (
                    rows := overlaps(seams.pop(seam), lines[at - 1 : at + 1])
                ).T
                most = 2 * common > np.minimum(totals(first, common), totals(second, common))
                pieces.links.append(rows[most & (first > 0) & (second > 0), :2])
    numbers, classes = pieces.join(min_area)

    def finished(index: int) -> dict[str, np.ndarray]:
        tile = shelf[index]
        objects = numbers[tile["objects"]].astype(np.int32)
        labels = np.where(objects, classes[objects], tile["labels"])
        return {"objects": objects, "labels": labels.astype(np.int32)}

    arrays: dict[str, Any] = mosaic(name, shape, places, finished)
    record = Record(name, Kind.LABELS, Geometry.plain(shape), arrays)
    return record.with_confidences(pieces.confidences(numbers))
