"""Results that wait on disk: those of a stack's planes, or of a large image's windows."""

import pickle
import tempfile
import threading
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tmseg.core.raster import Raster, Window
from tmseg.core.records import unchanged

Arrays = dict[str, np.ndarray]
# A slice for each axis: Z, Y and X in a volume. A `Window` is a block of one plane.
Block = tuple[slice, ...]


class DiskList:
    """A list in a temporary file, which only this process ever sees."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.ends, self.lock = [0], threading.Lock()
        weakref.finalize(self, self.file.close)

    def append(self, value: Any) -> None:
        """Store a value. All values are stored before the first is read."""
        self.ends.append(self.ends[-1] + self.file.write(zlib.compress(pickle.dumps(value), 1)))

    def __getitem__(self, index: int) -> Any:
        start, end = self.ends[index], self.ends[index + 1]
        with self.lock:
            self.file.seek(start)
            packed = self.file.read(end - start)
        return pickle.loads(zlib.decompress(packed))

    def __len__(self) -> int:
        return len(self.ends) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


class StoredVolume:
    """Named arrays of a volume in a temporary file, written and read block by block."""

    def __init__(self, name: str, size: tuple[int, ...]) -> None:
        self.name, self.size, self.on_disk = name, size, DiskList()
        # For each plane, the window of each of its parts, and that part's place in `on_disk`.
        self.parts: dict[int, list[tuple[Window, int]]] = defaultdict(list)

    def write(self, block: Block, arrays: Arrays) -> None:
        """Store the arrays of one block. Together, the blocks must cover the volume once."""
        planes, rows, columns = block
        for at, z in enumerate(range(planes.start, planes.stop)):
            self.parts[z].append(((rows, columns), len(self.on_disk)))
            self.on_disk.append({name: array[at] for name, array in arrays.items()})

    def plane(self, z: int, finish: Callable[[Arrays], Arrays] = unchanged) -> dict[str, Any]:
        """One plane's arrays as rasters. Each part goes through `finish` when it is read."""
        places, stored = zip(*self.parts[z])
        return mosaic(self.name, self.size, places, lambda part: finish(self.on_disk[stored[part]]))

    def read(self, block: Block, name: str) -> np.ndarray:
        """One of the arrays, within a block."""
        planes = range(block[0].start, block[0].stop)
        return np.stack([self.plane(z)[name][block[1:]] for z in planes])


def mosaic(
    name: str,
    size: tuple[int, ...],
    places: Sequence[Window],
    tile: Callable[[int], dict[str, np.ndarray]],
) -> dict[str, Raster]:
    """Arrays of that size, from the arrays that `tile` gives for each of the places."""
    tile = lru_cache(4)(tile)
    # `read` must not refer to the rasters: such a cycle would keep its tiles in memory for long.
    kinds = {array: (first.shape[2:], first.dtype) for array, first in tile(0).items()}

    def read(array: str, window: Window) -> np.ndarray:
        values = np.empty((*shape_of(window), *kinds[array][0]), kinds[array][1])
        for index, place in enumerate(places):
            if both := shared(window, place):
                values[within(both, window)] = tile(index)[array][within(both, place)]
        return values

    return {
        array: Raster(name, (*size[:2], *bands), dtype, partial(read, array))
        for array, (bands, dtype) in kinds.items()
    }


def shape_of(block: Block) -> list[int]:
    """The shape of an array that holds this window or block."""
    return [span.stop - span.start for span in block]


def shared(first: Block, second: Block) -> Block:
    """The window or block in which two overlap. It is the empty tuple if they do not."""
    both = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second))
    return both if min(shape_of(both)) > 0 else ()


def within(block: Block, outer: Block) -> Any:
    """The slices that cut a window or block out of an array which holds `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(block, outer))


def widened(block: Block, margin: Sequence[int], shape: Sequence[int]) -> Any:
    """A window or block with a margin along each axis, as far as `shape` has room for it."""
    spans = zip(block, margin, shape)
    return tuple(slice(max(s.start - more, 0), min(s.stop + more, end)) for s, more, end in spans)
