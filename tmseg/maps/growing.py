"""Growing objects until they meet: in a plane, in the windows of a large map, or in a volume."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import ndimage

from tmseg.core.raster import Raster, in_memory
from tmseg.core.records import VOID, Record
from tmseg.maps.bodies import blocks, stored_planes
from tmseg.maps.mosaic import Arrays, Block, StoredVolume, widened, within
from tmseg.maps.pieces import with_objects

_NAMES = "labels", "objects"


def grown(labels: np.ndarray, objects: np.ndarray, reach: float, voxel: Sequence[float]) -> Arrays:
    """Each pixel within `reach` of an object gets the nearest one's number and class.

    `reach` is in the unit of `voxel`. Void pixels stay void.
    """
    if not objects.any():
        return {"labels": labels, "objects": objects}
    distances, nearest = ndimage.distance_transform_edt(objects == 0, voxel, return_indices=True)
    taken = (distances <= reach + 1e-6) & (labels != VOID)
    arrays = zip(_NAMES, (labels, objects))
    return {name: np.where(taken, array[tuple(nearest)], array) for name, array in arrays}


def grown_plane(record: Record, reach: float, pixel: Sequence[float]) -> Record:
    """The record with its objects `grown`. A large map grows as its windows are read."""
    maps = [record.arrays[name] for name in _NAMES]
    if not isinstance(maps[0], Raster):
        return replace(record, arrays=grown(maps[0], maps[1], reach, pixel))
    margin = [math.ceil(reach / side) for side in pixel]

    @lru_cache(1)  # A window's labels and its objects are read one after the other.
    def both(*ends: tuple[int, int]) -> Arrays:
        outer = widened(window := tuple(slice(*each) for each in ends), margin, maps[0].shape)
        arrays = grown(maps[0][outer], maps[1][outer], reach, pixel)
        return {name: array[within(window, outer)] for name, array in arrays.items()}

    def read(name: str, window: Block) -> np.ndarray:
        return both(*((span.start, span.stop) for span in window))[name]

    return replace(record, arrays={n: replace(maps[0], read=partial(read, n)) for n in _NAMES})


def grown_bodies(
    planes: Iterable[Record], reach: float, voxel: Sequence[float]
) -> Iterator[Record]:
    """The planes of one moment, with their bodies `grown` in three dimensions."""
    records, volume = stored_planes(planes)
    result = StoredVolume(volume.name, volume.size)
    margin = [math.ceil(reach / side) for side in voxel]
    for block, outer in blocks((len(records), *volume.size), margin):
        arrays = grown(volume.read(outer, "labels"), volume.read(outer, "objects"), reach, voxel)
        result.write(block, {name: array[within(block, outer)] for name, array in arrays.items()})
    # A body may now reach planes that did not list it.
    sure = {number: value for each in records for number, value in each.confidences.items()}
    mothers = {int(n): m for each in records for n, m in each.notes.get("mothers", {}).items()}
    for z, record in enumerate(records):
        record = replace(record, arrays=in_memory(result.plane(z)))
        yield with_objects(record, record.arrays["objects"], sure, mothers)
