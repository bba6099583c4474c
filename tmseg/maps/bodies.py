"""Finding bodies in three dimensions: when that pays, and how to do it in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.header import Kind
from tmseg.core.raster import in_memory, windows
from tmseg.core.records import Record
from tmseg.maps.mosaic import Block, StoredVolume, widened
from tmseg.maps.pieces import with_objects
from tmseg.maps.stitching import ObjectsInTile, stitched_planes

# Bodies are found in 3-D if one of the usual size spans at least this many steps in Z. On nuclei
# with planes left out, linking planes draws level at about two.
_FEWEST_STEPS = 2.5
# In a block with its margin. Splitting or growing that many takes about a gigabyte at most.
BLOCK_VOXELS = 16_000_000
_STORED_SIDE = 512

# From a block to its labels, its bodies numbered from 1, and their confidences by number.
FindBodies = Callable[[Block], tuple[np.ndarray, np.ndarray, Mapping[int, float]]]


def voxel_size(scale: Calibration) -> tuple[float, float, float] | None:
    """A voxel's sides along Z, Y and X, in pixel widths. None if the step in Z is unknown."""
    if not (scale.spacing and scale.depth):
        return None
    return scale.depth / scale.spacing[1], scale.spacing[0] / scale.spacing[1], 1


def planes_are_close(scale: Calibration, diameter: float) -> bool:
    """Whether objects of this diameter, in pixels, are better found in 3-D than plane by plane."""
    return (voxel := voxel_size(scale)) is not None and diameter >= _FEWEST_STEPS * voxel[0]


def stored_planes(planes: Iterable[Record]) -> tuple[list[Record], StoredVolume]:
    """The planes of one moment without their arrays, and those arrays on disk."""
    records: list[Record] = []
    for z, record in enumerate(planes):
        if not records:
            volume = StoredVolume(record.key, record.geometry.size)
        for window in windows(volume.size, _STORED_SIDE):
            arrays = {name: array[window][None] for name, array in record.arrays.items()}
            volume.write((slice(z, z + 1), *window), arrays)
        records.append(replace(record, arrays={}))
    return records, volume


def blocks(
    shape: Sequence[int], margin: Sequence[int], most_voxels: int = BLOCK_VOXELS
) -> Iterator[tuple[Block, Block]]:
    """A grid of blocks that covers a volume: each block, and the same with its margin.

    A block with its margin has `most_voxels` at most, unless that would make it narrower than
    the margin. A volume that fits is one block.
    """
    counts, margins = np.ones(len(shape), int), np.maximum(margin, 1)
    while True:
        sides = -(-np.array(shape) // counts)
        fits = np.minimum(sides + 2 * margins, shape).prod() <= most_voxels
        if fits or (sides <= margins).all():
            break
        counts[np.argmax(sides / margins)] += 1
    edges = (np.linspace(0, n, count + 1).round().astype(int) for n, count in zip(shape, counts))
    for block in product(*([slice(*ends) for ends in pairwise(each.tolist())] for each in edges)):
        yield block, widened(block, margins.tolist(), shape)


def bodies_by_block(
    planes: Sequence[Record],
    find: FindBodies,
    margin: Sequence[int],
    min_area: float = 1,
    most_voxels: int = BLOCK_VOXELS,
) -> Iterator[Record]:
    """The planes of one moment as records of labels, with one number for each body.

    The `planes` give only their keys, notes and geometry. `find` is called with each block and its
    `margin` along Z, Y and X, which should be about a body's diameter. Results wait on disk.
    """
    shape = len(planes), *planes[0].geometry.size
    parts = blocks(shape, margin, most_voxels)
    tiles = (ObjectsInTile(block, outer, *find(outer)) for block, outer in parts)
    found, confidences = stitched_planes(planes[0].key, shape, tiles, min_area)
    for record, arrays in zip(planes, map(in_memory, found)):
        labels = replace(record, kind=Kind.LABELS, arrays=arrays)
        yield with_objects(labels, arrays["objects"], confidences)
