"""A mask of any size in memory."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.paint.region import Region
from tmseg.paint.shapes import inside_polygon, under_stroke

TILE = 512
# A pixel's value is its class plus OBJECT times the number of its object, or VOID if unpainted.
OBJECT = 256
# With objects, class 0 is the background.
BACKGROUND = 0


def packed(labels: np.ndarray, objects: np.ndarray | None) -> np.ndarray:
    """Class ids and object numbers as the values of a mask."""
    return np.where(labels == VOID, VOID, labels + (0 if objects is None else OBJECT * objects))


def labels_of(values: np.ndarray) -> np.ndarray:
    """The class ids in a mask's values."""
    return np.where(values == VOID, VOID, values & (OBJECT - 1))


def objects_of(values: np.ndarray) -> np.ndarray:
    """The object numbers in a mask's values, with 0 outside any object."""
    return np.maximum(values, 0) // OBJECT


@dataclass(frozen=True)
class Mask:
    """Only painted tiles are held, compressed. An edit gives a new mask that shares the others."""

    size: tuple[int, int]
    tiles: Mapping[tuple[int, int], bytes] = field(default_factory=dict)  # By their top and left.
    last_object: int = field(default=0, compare=False)  # The highest number that was ever in it.

    @property
    def whole(self) -> Region:
        """The region that covers the image."""
        return Region(0, 0, *self.size)

    def painted_tiles(self) -> list[Region]:
        """The regions of the tiles that hold any paint."""
        squares = (Region(top, left, top + TILE, left + TILE) for top, left in self.tiles)
        return [square.overlap(self.whole) for square in squares]

    def tiles_in(self, region: Region) -> tuple[bytes | None, ...]:
        """The stored tiles under a region. They change whenever its paint does."""
        return tuple(self.tiles.get(tile[:2]) for tile in region.squares(TILE, self.size))

    def read(self, region: Region) -> np.ndarray:
        """A region's int32 values. Where it is shrunk, a thin stroke wins over unpainted pixels."""
        return region.joined(TILE, self.size, self._tile)

    def _tile(self, tile: Region) -> np.ndarray:
        if tile[:2] not in self.tiles:
            return np.full(tile.shape, VOID, np.int32)
        values = np.frombuffer(zlib.decompress(self.tiles[tile[:2]]), np.int32)
        values = values.reshape(tile.bottom - tile.top, -1)
        for _ in range(tile.step.bit_length() - 1):
            values = _halved(_halved(values).T).T
        return values

    def changed(self, where: list[Region], change: Callable[..., np.ndarray]) -> "Mask":
        """The mask with `change(tile, old values)` in each tile that the regions touch."""
        tiles, last = dict(self.tiles), self.last_object
        for tile in {t for region in where for t in region.at_full_size.squares(TILE, self.size)}:
            values = np.ascontiguousarray(change(tile, self._tile(tile)), np.int32)
            tiles.pop(tile[:2], None)
            if (highest := int(values.max())) != VOID:
                tiles[tile[:2]], last = zlib.compress(values.data, 1), max(last, highest // OBJECT)
        return replace(self, tiles=tiles, last_object=last)

    def with_stroke(self, points: np.ndarray, width: float, value: int) -> "Mask":
        """The mask with a stroke of the brush. `points` are (x, y), from the image's corner."""
        return self._painted(points, width, partial(under_stroke, width=width), value)

    def with_polygon(self, points: np.ndarray, value: int) -> "Mask":
        """The mask with a filled polygon."""
        return self._painted(points, 0, inside_polygon, value)

    def with_classes(self, ids: np.ndarray) -> "Mask":
        """The mask with class `ids[n]` in place of class n. The last entry of `ids` is VOID."""

        def change(_: Region, old: np.ndarray) -> np.ndarray:
            labels = ids[labels_of(old)]
            return packed(labels, objects_of(old) * (labels != BACKGROUND))

        is_same = np.array_equal(ids[:-1], np.arange(len(ids) - 1))
        return self if is_same else self.changed(self.painted_tiles(), change)

    def reverted(self, before: "Mask", after: "Mask") -> "Mask":
        """The mask without the edit that led from `before` to `after`. Later edits stay."""
        tiles = before.painted_tiles() + after.painted_tiles()
        edited = [tile for tile in tiles if before.tiles_in(tile) != after.tiles_in(tile)]
        return self.changed(
            edited, lambda tile, now: np.where(now == after.read(tile), before.read(tile), now)
        )

    def around(self, points: np.ndarray, margin: float) -> Region:
        """The part of the image within `margin` of the points' bounding box. It may be empty."""
        corners = [points.min(axis=0) - margin - 1, points.max(axis=0) + margin + 2]
        (left, top), (right, bottom) = np.clip(corners, 0, self.size[::-1]).astype(int).tolist()
        return within_limit(Region(top, left, bottom, right))

    def _painted(
        self, points: np.ndarray, margin: float, covers: Callable[..., np.ndarray], value: int
    ) -> "Mask":
        def change(tile: Region, old: np.ndarray) -> np.ndarray:
            return np.where(covers(points - (tile.left, tile.top), old.shape), value, old)

        return self.changed([self.around(points, margin)], change)


def within_limit(region: Region) -> Region:
    """The region, unless it is too large for one edit."""
    if np.prod(region.at_full_size.shape, dtype=float) > MAX_PIXELS:
        raise DataError(f"One edit may span {MAX_PIXELS:,} pixels; zoom in.")
    return region


def _halved(values: np.ndarray) -> np.ndarray:
    """Every second row, with its unpainted pixels filled from the row that is dropped."""
    kept, others = values[::2].copy(), values[1::2]
    np.copyto(kept[: len(others)], others, where=kept[: len(others)] == VOID)
    return kept
