"""Compressed tiles that wait on disk until all of a TIFF's pixels, and so its type, are known."""

import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tmseg.core.raster import Window, overlaps, windows

TILE = 256
_Place = tuple[int, int, int]  # A page, and a row and column of tiles in it.


class TileSpool:
    """Takes windows of any size in any order, none of them twice. What none covers is `fill`.

    `stored` turns a whole tile into the narrowest type that the file could have.
    """

    def __init__(
        self, size: tuple[int, int], fill: np.generic, stored: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.size, self._blank, self._stored = size, np.full((TILE, TILE), fill), stored
        self.dtype = stored(self._blank).dtype  # The widest so far.
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - its writer closes it
        self._kept: dict[_Place, tuple[int, int, np.dtype]] = {}
        self._unfinished: dict[_Place, tuple[np.ndarray, int]] = {}

    def add(self, page: int, window: Window, values: np.ndarray) -> None:
        """Store a window of one page. Each tile is compressed as soon as it is complete."""
        for row, from_rows, to_rows in overlaps(window[0], TILE):
            for column, from_columns, to_columns in overlaps(window[1], TILE):
                place, part = (page, row, column), values[from_rows, from_columns]
                tile, filled = self._unfinished.pop(place, None) or (self._blank.copy(), 0)
                tile[to_rows, to_columns] = part
                height, width = self.size[0] - row * TILE, self.size[1] - column * TILE
                if filled + part.size < min(TILE, height) * min(TILE, width):
                    self._unfinished[place] = tile, filled + part.size
                else:
                    self._keep(place, tile)

    def _keep(self, place: _Place, tile: np.ndarray) -> None:
        tile = self._stored(tile)
        self.dtype = np.promote_types(self.dtype, tile.dtype)
        self._kept[place] = self.file.tell(), self.file.write(_compressed(tile)), tile.dtype

    def finish(self) -> int:
        """Settle `dtype`. Returns the bytes that the tiles take."""
        while self._unfinished:
            place, (tile, _) = self._unfinished.popitem()
            self._keep(place, tile)
        return self.file.tell()

    def tiles(self, pages: Iterable[int]) -> Iterator[bytes]:
        """Each tile as a TIFF's Deflate compression stores it, in a TIFF's order."""
        blank = _compressed(self._widened(self._stored(self._blank)))
        for page in pages:
            for rows, columns in windows(self.size, TILE):
                if not (kept := self._kept.get((page, rows.start // TILE, columns.start // TILE))):
                    yield blank
                    continue
                start, length, dtype = kept
                self.file.seek(start)
                data = self.file.read(length)
                if dtype != self.dtype:
                    data = _compressed(self._widened(np.frombuffer(zlib.decompress(data), dtype)))
                yield data

    def _widened(self, tile: np.ndarray) -> np.ndarray:
        """Only labels vary in type. The highest value of each type is its void."""
        if tile.dtype == self.dtype:
            return tile
        is_void = tile == np.iinfo(tile.dtype).max
        return np.where(is_void, self.dtype.type(np.iinfo(self.dtype).max), tile)


def _compressed(tile: np.ndarray) -> bytes:
    return zlib.compress(tile.tobytes(), 1 if tile.dtype.kind == "f" else 3)
