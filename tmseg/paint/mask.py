"""A mask of any size in memory, and the edits that can be made to it."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.paint.region import Region

TILE = 512
# A pixel holds its class, plus this many times the number of its object; or VOID if unpainted.
OBJECT = 256
_FRACTION_BITS = 4


def packed(labels: np.ndarray, objects: np.ndarray | None) -> np.ndarray:
    return np.where(labels == VOID, VOID, labels + (0 if objects is None else OBJECT * objects))


def labels_of(values: np.ndarray) -> np.ndarray:
    return np.where(values == VOID, VOID, values & (OBJECT - 1))


def objects_of(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) // OBJECT


@dataclass(frozen=True)
class Mask:
    """Only painted tiles are held, compressed. An edit gives a new mask that shares the others."""

    size: tuple[int, int]
    tiles: Mapping[tuple[int, int], bytes] = field(default_factory=dict)
    last_object: int = 0

    @property
    def whole(self) -> Region:
        return Region(0, 0, *self.size)

    def tiles_in(self, region: Region) -> tuple[bytes | None, ...]:
        return tuple(self.tiles.get(tile[:2]) for tile in region.squares(TILE, self.size))

    def read(self, region: Region) -> np.ndarray:
        """int32. Where it is shrunk, a thin stroke wins over the unpainted pixels around it."""
        return region.joined(TILE, self.size, self._tile)

    def _tile(self, tile: Region) -> np.ndarray:
        if tile[:2] not in self.tiles:
            return np.full(tile.shape, VOID, np.int32)
        values = np.frombuffer(zlib.decompress(self.tiles[tile[:2]]), np.int32)
        values = values.reshape(tile.bottom - tile.top, -1)
        for _ in range(tile.step.bit_length() - 1):
            values = _halved(_halved(values).T).T
        return values

    def changed(self, region: Region, change: Callable[[Region, np.ndarray], np.ndarray]) -> "Mask":
        """With `change` of each tile that the region touches."""
        tiles, last = dict(self.tiles), self.last_object
        for tile in region._replace(step=1).squares(TILE, self.size):
            values = np.ascontiguousarray(change(tile, self._tile(tile)), np.int32)
            tiles.pop(tile[:2], None)
            if (highest := int(values.max())) != VOID:
                tiles[tile[:2]], last = zlib.compress(values.data, 1), max(last, highest // OBJECT)
        return replace(self, tiles=tiles, last_object=last)

    def with_stroke(self, points: np.ndarray, width: float, value: int) -> "Mask":
        """`points` are (x, y), with the image's corner at (0, 0)."""
        return self._painted(points, width, partial(_under_stroke, width=width), value)

    def with_polygon(self, points: np.ndarray, value: int) -> "Mask":
        return self._painted(points, 0, _inside_polygon, value)

    def without_object(self, x: int, y: int) -> "Mask":
        """The object under a pixel becomes unpainted."""
        is_inside = 0 <= y < self.size[0] and 0 <= x < self.size[1]
        if not is_inside or (value := self.read(Region(y, x, y + 1, x + 1)).item()) < OBJECT:
            return self
        mask = self
        for top, left in self.tiles:
            corner = Region(top, left, top + 1, left + 1)
            mask = mask.changed(corner, lambda _, old: np.where(old == value, VOID, old))
        return mask

    def _painted(
        self, points: np.ndarray, margin: float, covers: Callable[..., np.ndarray], value: int
    ) -> "Mask":
        left, top = np.maximum(points.min(axis=0) - margin - 1, 0).astype(int).tolist()
        right, bottom = np.minimum(points.max(axis=0) + margin + 2, self.size[::-1]).tolist()
        if right <= left or bottom <= top:
            return self

        def change(tile: Region, old: np.ndarray) -> np.ndarray:
            return np.where(covers(points - (tile.left, tile.top), old.shape), value, old)

        return self.changed(within_limit(Region(top, left, int(bottom), int(right))), change)


def within_limit(region: Region) -> Region:
    if np.prod(region._replace(step=1).shape, dtype=float) > MAX_PIXELS:
        raise DataError(f"One edit may span {MAX_PIXELS:,} pixels; zoom in.")
    return region


def _halved(values: np.ndarray) -> np.ndarray:
    kept, others = values[::2].copy(), values[1::2]
    np.copyto(kept[: len(others)], others, where=kept[: len(others)] == VOID)
    return kept


def _under_stroke(points: np.ndarray, shape: tuple[int, ...], width: float) -> np.ndarray:
    # OpenCV counts from a pixel's centre, and draws nothing for a line of one point.
    line = np.rint((np.vstack([points[:1], points]) - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
    drawn = np.zeros(shape, np.uint8)
    cv2.polylines(drawn, [line], False, 1, max(1, round(width) - 1), shift=_FRACTION_BITS)
    return drawn > 0


def _inside_polygon(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres are inside. OpenCV adds those on the edge, which inflates areas."""
    (x0, y0), (x1, y1) = points.T, np.roll(points, 1, axis=0).T
    centres = np.arange(shape[0])[:, None] + 0.5
    rows, edges = np.nonzero((y0 <= centres) != (y1 <= centres))
    along = (rows + 0.5 - y0[edges]) / (y1 - y0)[edges]
    columns = np.ceil(x0[edges] + along * (x1 - x0)[edges] - 0.5).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
