"""Objects that were found plane by plane get one number each, through Z and through time."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import numpy as np

from tmseg.core.records import Record
from tmseg.maps.iou import iou
from tmseg.maps.mosaic import DiskList
from tmseg.maps.overlaps import largest, overlaps, totals
from tmseg.maps.pieces import Pieces, with_objects
from tmseg.maps.tracks import moments, tracked

# Objects in neighbouring planes may be one if they share this much of the smaller.
_LEAST_OVERLAP = 0.25


def linked(
    records: Iterable[Record], branching: bool = False, min_area: int = 1, bodies: bool = False
) -> Iterator[Record]:
    """The records in their order, with each stack's objects numbered throughout the stack.

    Planes are joined by `linked_in_z`, unless their numbers are those of `bodies` already. Whole
    bodies are then followed through time.
    """
    for stack, planes in groupby(records, lambda record: record.plane and record.plane.stack):
        if stack is None:
            yield from planes
        elif bodies:
            yield from tracked(planes)
        else:
            volumes = (linked_in_z(each, branching, min_area) for each in moments(planes))
            yield from tracked(chain.from_iterable(volumes))


def linked_in_z(planes: Iterable[Record], branching: bool, min_area: float) -> Iterator[Record]:
    """The planes of one moment, with their objects joined into bodies by overlap.

    With `branching`, all the objects of a class that overlap are one body; without it, an object
    goes on as at most one in the next plane. Bodies of fewer than `min_area` voxels are dropped.
    """
    on_disk, pieces, before = DiskList(), Pieces(), None
    for record in planes:
        found = pieces.add(record.arrays["objects"], record.arrays["labels"], record.confidences)
        on_disk.append(with_objects(record, found, {}))
        if before is not None:
            classes = dict(largest(np.concatenate(pieces.tables[-2:]))[:, :2].tolist())
            pieces.links.append(_pairs(overlaps(before, found), classes, branching))
        before = found
    numbers, _ = pieces.join(min_area)
    confidences = pieces.confidences(numbers)
    for record in on_disk:
        yield with_objects(record, numbers[record.arrays["objects"]], confidences)


def _pairs(rows: np.ndarray, classes: dict[int, int], every: bool) -> np.ndarray:
    """Of the overlapping objects of one class, `every` pair, or else one to one, best IoU first."""
    first, second, common = rows.T
    areas = totals(first, common), totals(second, common)
    order = np.argsort(-iou(common, *areas), kind="stable")
    enough = every | (common >= _LEAST_OVERLAP * np.minimum(*areas))
    pairs, ended, begun = [], set(), set()
    for one, other in rows[order[enough[order]], :2].tolist():
        is_free = every or not (one in ended or other in begun)
        if one and other and is_free and classes[one] == classes[other]:
            pairs.append((one, other))
            ended.add(one)
            begun.add(other)
    return np.array(pairs, np.int64).reshape(-1, 2)
