"""The objects of a series in T get the numbers of their tracks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.planes import frame_of, has_t
from tmseg.core.records import Record
from tmseg.maps.bodies import voxel_size
from tmseg.maps.mosaic import DiskList
from tmseg.maps.pieces import with_objects
from tmseg.maps.tracking import Frame, follow


def moments(planes: Iterable[Record]) -> Iterator[Iterator[Record]]:
    """A stack's planes in groups: those of each point in time."""
    return (each for _, each in groupby(planes, lambda record: frame_of(record.plane)))


def tracked(planes: Iterable[Record], scale: Calibration | None = None) -> Iterator[Record]:
    """One stack's planes, whose objects are numbered within each moment, with tracks' numbers.

    The note "mothers" names the mother of each daughter in a plane. A stack with no T is left as
    it is. `scale` stands in for the planes' own calibration.
    """
    planes = iter(planes)
    first = next(planes)
    if not has_t(first.plane):
        yield from chain([first], planes)
        return
    voxel = voxel_size(scale or first.calibration) or (1, 1, 1)
    on_disk, frames, numbers = DiskList(), [], []
    for moment in moments(chain([first], planes)):
        sections = []
        for z, record in enumerate(moment):
            on_disk.append(record)
            sections.append(_sections(record, z))
        own, frame = _frame(np.concatenate(sections), voxel if len(sections) > 1 else voxel[1:])
        numbers.append(own)
        frames.append(frame)
    tracks, mothers = follow(frames)
    for moment, own, track in zip(moments(on_disk), numbers, tracks):
        lookup = np.zeros(own.max(initial=0) + 1, np.int32)
        lookup[own] = track
        for record in moment:
            sure = {int(lookup[n]): c for n, c in record.confidences.items() if n < len(lookup)}
            yield with_objects(record, lookup[record.arrays["objects"]], sure, mothers)


def _sections(record: Record, z: int) -> np.ndarray:
    """A row for each object in a plane: its number, class and area, and its sums of z, y and x."""
    rows, columns = np.nonzero(objects := record.arrays["objects"])
    numbers, first, owner, areas = np.unique(objects[rows, columns], True, True, True)
    classes = record.arrays["labels"][rows[first], columns[first]]
    sums = z * areas, np.bincount(owner, rows), np.bincount(owner, columns)
    return np.column_stack([numbers, classes, areas, *sums])


def paths(planes: Iterable[Record]) -> dict[int, np.ndarray]:
    """By track, a row of (moment, x, y) for each moment in which it is seen.

    A daughter's path begins where her mother was last seen.
    """
    rows, mothers = defaultdict[int, list[tuple[float, ...]]](list), dict[str, int]()
    for moment, records in groupby(planes, lambda record: frame_of(record.plane)):
        sections = []
        for record in records:
            sections.append(_sections(record, 0))
            mothers |= record.notes.get("mothers", {})
        numbers, frame = _frame(np.concatenate(sections), (1, 1))
        for number, (y, x) in zip(numbers.tolist(), frame.centres.tolist()):
            if not rows[number]:
                rows[number] += rows[mothers.get(str(number), 0)][-1:]
            rows[number].append((moment, x, y))
    return {number: np.array(path) for number, path in rows.items() if path}


def _frame(sections: np.ndarray, voxel: tuple[float, ...]) -> tuple[np.ndarray, Frame]:
    """The numbers of a moment's objects, and their centres, widths and classes."""
    numbers, first, owner = np.unique(sections[:, 0].astype(int), True, True)
    totals = np.zeros((len(numbers), 4))
    np.add.at(totals, owner, sections[:, 2:])
    centres = totals[:, -len(voxel) :] / totals[:, :1] * voxel
    widths = (totals[:, 0] * np.prod(voxel)) ** (1 / len(voxel))
    return numbers, Frame(centres, widths, sections[first, 1])
