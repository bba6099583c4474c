"""Results that wait on disk: those of a stack's planes, or of a large image's windows."""

import pickle
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tmseg.core.raster import Raster, Window


class Shelf:
    """A list in a temporary file, which only this process ever sees."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.ends, self.lock = [0], threading.Lock()
        weakref.finalize(self, self.file.close)

    def append(self, value: Any) -> None:
        self.ends.append(self.ends[-1] + self.file.write(zlib.compress(pickle.dumps(value), 1)))

    def __getitem__(self, index: int) -> Any:
        start, end = self.ends[index], self.ends[index + 1]
        with self.lock:
            self.file.seek(start)
            packed = self.file.read(end - start)
        return pickle.loads(zlib.decompress(packed))


def mosaic(
    name: str,
    size: tuple[int, ...],
    places: Sequence[Window],
    tile: Callable[[int], dict[str, np.ndarray]],
) -> dict[str, Raster]:
    """Arrays of that size, from the arrays that `tile` gives for each of the places."""
    tile = lru_cache(4)(tile)

    def read(array: str, window: Window) -> np.ndarray:
        shape = [span.stop - span.start for span in window]
        values = np.empty((*shape, *rasters[array].shape[2:]), rasters[array].dtype)
        for index, place in enumerate(places):
            rows, columns = (
                slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(window, place)
            )
            if rows.start < rows.stop and columns.start < columns.stop:
                part = tile(index)[array][within((rows, columns), place)]
                values[within((rows, columns), window)] = part
        return values

    rasters = {
        array: Raster(name, (*size[:2], *first.shape[2:]), first.dtype, partial(read, array))
        for array, first in tile(0).items()
    }
    return dict(rasters)


def within(window: Window, outer: Window) -> Window:
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(window, outer))
    return rows, columns
