"""Objects that were found window by window, or block by block, get one number each."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.records import Record
from tmseg.maps.mosaic import Arrays, Block, StoredVolume, within
from tmseg.maps.overlaps import overlaps, totals
from tmseg.maps.pieces import Pieces


class ObjectsInTile(NamedTuple):
    """What was found in `outer`, which is `window` and a margin of a pixel or more."""

    window: Block
    outer: Block
    labels: np.ndarray
    objects: np.ndarray
    confidences: Mapping[int, float] = {}  # By number in `objects`.


def stitched_planes(
    name: str, shape: tuple[int, ...], tiles: Iterable[ObjectsInTile], min_area: float = 1
) -> tuple[Iterable[dict[str, Any]], dict[int, float]]:
    """Each plane's `labels` and `objects` as rasters, and the objects' confidences.

    The tiles are blocks that form a grid in a volume. Two tiles both see the voxels on either side
    of their seam. Objects that share most of theirs are one, and take the class of most of their
    voxels. Objects of fewer than `min_area` voxels are dropped.
    """
    stored, pieces = StoredVolume(name, shape[1:]), Pieces()
    seams: dict[tuple[int, ...], np.ndarray] = {}  # Those that only one tile has seen so far.
    for window, outer, labels, objects, confidences in tiles:
        inner = within(window, outer)
        found = pieces.add(objects, labels, confidences, inner)
        stored.write(window, {"labels": labels[inner], "objects": found[inner]})
        corner = [span.start for span in window]
        for axis, span in enumerate(window):
            for edge in {span.start, span.stop} - {0, shape[axis]}:
                at = edge - outer[axis].start
                sides = found[(*inner[:axis], slice(at - 1, at + 1), *inner[axis + 1 :])].copy()
                if (seam := (axis, edge, *corner[:axis], *corner[axis + 1 :])) in seams:
                    pieces.links.append(_same_objects(seams.pop(seam), sides))
                else:
                    seams[seam] = sides
    numbers, classes = pieces.join(min_area)

    def finished(part: Arrays) -> Arrays:
        objects = numbers[part["objects"]].astype(np.int32)
        labels = np.where(objects, classes[objects], part["labels"])
        return {"objects": objects, "labels": labels.astype(np.int32)}

    return (stored.plane(z, finished) for z in range(shape[0])), pieces.confidences(numbers)


def _same_objects(seen: np.ndarray, seen_again: np.ndarray) -> np.ndarray:
    """The pairs of pieces that share over half of the smaller one, in two views of a seam."""
    first, second, common = (rows := overlaps(seen, seen_again)).T
    most = 2 * common > np.minimum(totals(first, common), totals(second, common))
    return rows[most & (first > 0) & (second > 0), :2]


def stitched_record(
    name: str, shape: tuple[int, ...], tiles: Iterable[ObjectsInTile], min_area: float = 1
) -> Record:
    """The same for the windows of one large map, which is a volume of a single plane."""
    z = slice(0, 1)
    blocks = (
        ObjectsInTile((z, *window), (z, *outer), labels[None], objects[None], confidences)
        for window, outer, labels, objects, confidences in tiles
    )
    (arrays,), confidences = stitched_planes(name, (1, *shape), blocks, min_area)
    return Record(name, Kind.LABELS, Geometry.plain(shape), arrays).with_confidences(confidences)
