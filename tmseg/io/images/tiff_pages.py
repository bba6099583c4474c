"""The pages of a TIFF, read by window: only the tiles, strips or rows that it touches."""

import math
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from tmseg.core.errors import some
from tmseg.core.raster import Window, overlaps
from tmseg.io.images.axes import Layout
from tmseg.io.images.ome_files import parsed_tiff
from tmseg.io.images.storage import ImageFile, Samples

NO_DATA_TAG = 42113
# Neighbouring windows share tiles, and a whole row of windows shares strips.
_KEPT_TILE_BYTES, _KEPT_STRIP_BYTES = 32 << 20, 640 << 20
MAX_SEGMENT_BYTES = _KEPT_STRIP_BYTES // 2
JPEG = 6, 7, 33007, 34892  # TIFF's numbers for its kinds of JPEG compression.


class TiffPages:
    """The image itself, without the smaller levels of a pyramid or its thumbnail."""

    def __init__(self, source: ImageFile) -> None:
        self.file = parsed_tiff(source)
        images = [each for each in self.file.series if not each.keyframe.is_mask]
        if not images:
            raise ValueError("it holds no image, or was cut short")
        # A page that is marked as a reduced copy is a preview, however large it is.
        images = [each for each in images if not each.keyframe.is_reduced] or images
        self.series = first = max(images, key=_area)
        self.page = first.keyframe
        self.smaller = [each for each in images if _area(each) < _area(first)]
        self._parts = [each for each in images if _area(each) == _area(first)]
        self.axes, self.shape = first.get_axes(squeeze=True), first.get_shape(squeeze=True)
        # A camera may put a larger picture for display beside its deeper data.
        deeper = [each for each in self.smaller if each.dtype.itemsize > first.dtype.itemsize]
        kinds = {f"{each.dtype} {each.shape}" for each in self._parts + deeper}
        if len(self._parts if self.file.is_ome else kinds) > 1 or "R" in self.axes:
            raise ValueError(
                f"it holds several images or stage positions, of {some(sorted(kinds), 2)}; "
                "save each as a file of its own"
            )
        if len(self._parts) > 1:  # Pages that were appended one by one.
            self.axes, self.shape = "I" + self.axes, (len(self._parts), *self.shape)
        masks = (level.keyframe for each in self.file.series for level in each.levels)
        size = self.page.imagelength, self.page.imagewidth
        self.mask = next((page for page in masks if page.is_mask and page.shape == size), None)
        self._lock = threading.Lock()
        budget = _KEPT_TILE_BYTES if self.page.is_tiled else _KEPT_STRIP_BYTES
        self._kept: Callable[..., Any] = lru_cache(max(2, budget // self.segment_bytes))(_decoded)

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()

    @property
    def segment_bytes(self) -> int:
        """Of one tile or strip, unpacked."""
        return max(1, math.prod(self.page.chunks) * self.series.dtype.itemsize)

    @cached_property
    def no_data(self) -> float | None:
        """The value that GDAL's tag marks as missing."""
        stated = self.page.tags.valueof(NO_DATA_TAG)
        return float(stated) if stated else None

    def whole(self) -> np.ndarray:
        """All the pages, decoded at once."""
        return np.stack([each.asarray(maxworkers=1) for each in self._parts])

    def valid(self, window: Window | None) -> np.ndarray | None:
        """Where GDAL's mask page says that there are data."""
        return None if self.mask is None else self._segments(self.mask, window, 0)[0, ..., 0] != 0

    def read(self, number: int, window: Window | None) -> np.ndarray:
        """A window of one page, as (H, W, samples)."""
        part, number = divmod(number, self.series.size // self.page.size)
        series = self._parts[part]
        with self._lock:
            start = None if series.is_multifile else series.dataoffset
            # A contiguous series may have no directory for its later pages.
            page: Any = series[number] if start is None else series.keyframe
        if start is not None or page.keyframe.is_final:
            start = page.dataoffsets[0] if start is None else start + number * page.nbytes
            if not start:  # As tifffile lists a plane that Micro-Manager never wrote.
                raise ValueError("it was cut short")
            planes = self._rows(page, start, window)
        else:
            planes = self._segments(page, window, self.no_data or 0)
        return np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)

    def _rows(self, page: Any, start: int, window: Window | None) -> np.ndarray:
        """From a page that is stored as it is, row after row."""
        separate, _, height, width, together = page.keyframe.shaped
        rows, columns = window or (slice(0, height), slice(0, width))
        dtype = page.keyframe.dtype.newbyteorder(page.parent.byteorder)
        pixel, across = together * dtype.itemsize, columns.stop - columns.start
        # Whole rows follow one another, and are read at once.
        step = rows.stop - rows.start if across == width else 1
        spans = [
            (start + ((band * height + row) * width + columns.start) * pixel, step * across * pixel)
            for band in range(separate)
            for row in range(rows.start, rows.stop, step)
        ]
        stored = np.frombuffer(_bytes(page.parent.filehandle, self._lock, spans), dtype)
        return stored.astype(page.keyframe.dtype).reshape(separate, -1, across, together)

    def _segments(self, page: Any, window: Window | None, fill: float) -> np.ndarray:
        """From tiles or strips. Those that a sparse file leaves out are `fill`."""
        layout = page.keyframe
        separate, _, height, width, together = layout.shaped
        rows, columns = window or (slice(0, height), slice(0, width))
        tall, wide = layout.tilelength or layout.rowsperstrip, layout.tilewidth or width
        down, across = -(-height // tall), -(-width // wide)
        shape = separate, rows.stop - rows.start, columns.stop - columns.start, together
        planes = np.empty(shape, layout.dtype)
        decoded = partial(self._kept if window else _decoded, page.parent.filehandle, self._lock)
        tables = {"jpegtables": page.jpegtables, "jpegheader": layout.jpegheader}
        for band in range(separate):
            for row, to_rows, from_rows in overlaps(rows, tall):
                for column, to_columns, from_columns in overlaps(columns, wide):
                    index = (band * down + row) * across + column
                    span = page.dataoffsets[index], page.databytecounts[index]
                    segment = decoded(span, layout, index, **tables)
                    part = fill if segment is None else segment[0, from_rows, from_columns]
                    planes[band, to_rows, to_columns] = part
        return planes


def _decoded(
    handle: Any, lock: threading.Lock, span: tuple[int, int], page: Any, index: int, **tables: Any
) -> np.ndarray | None:
    """A tile or strip as (1, H, W, samples), or None for one that the file leaves out."""
    if not all(span):
        return None
    data = _bytes(handle, lock, [span])
    if page.compression in JPEG and page.shaped[0] > 1:
        # Each band is a grey JPEG of its own, which tifffile would try to decode as RGB.
        return imagecodecs.jpeg_decode(data, tables=tables["jpegtables"])[None, ..., None]
    if page.compression == tifffile.COMPRESSION.LERC:
        return _from_lerc(data, page)[None]
    return page.decode(data, index, **tables)[0]


def _from_lerc(data: bytes, page: Any) -> np.ndarray:
    """LERC keeps NaN, and an alpha of only 0 and 255, in a mask that tifffile does not read."""
    values, valid = imagecodecs.lerc_decode(data, masks=True)
    if valid is not None and valid.ndim == 3:  # With a mask for each band, the bands come first.
        values, valid = np.moveaxis(values, 0, 2), np.moveaxis(valid, 0, 2)
    values, valid = np.atleast_3d(values), np.atleast_3d(True if valid is None else valid)
    if values.shape[2] < page.shaped[-1]:
        values = np.dstack([values, np.full(values.shape[:2], 255, values.dtype)])
    return np.where(valid, values, np.nan if values.dtype.kind == "f" else page.nodata)


def _bytes(handle: Any, lock: threading.Lock, spans: list[tuple[int, int]]) -> bytes:
    found = []
    with lock:
        was_closed = handle.closed  # As the other files of an OME-TIFF are.
        handle.open()
        for offset, count in spans:
            if offset + count > handle.size:
                raise ValueError("it was cut short")
            handle.seek(offset)
            found.append(handle.read(count))
        if was_closed:
            handle.close()
    return b"".join(found)


def _area(series: Any) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


@dataclass(frozen=True)
class Paged:
    """A TIFF whose pages are the image's planes or bands. The file is opened when first read."""

    file: ImageFile
    layout: Layout
    stands_alone: bool  # Whether no other file belongs to it.

    @cached_property
    def _pages_in(self) -> Callable[[int], TiffPages]:
        """By process id, since a forked worker would share an open file's position."""
        file = self.file
        return lru_cache(1)(lambda _: TiffPages(file))

    def read(self, plane: tuple[int, ...], window: Window | None) -> Samples:
        """A window of one plane, joined from the pages that hold its bands."""
        pages, layout = self._pages_in(os.getpid()), self.layout
        leading = len(layout.shape) - len(pages.page.shape)
        at = dict(zip(layout.plane_axes, plane))
        numbers = np.arange(math.prod(layout.shape[:leading])).reshape(layout.shape[:leading])
        numbers = numbers[tuple(at.get(letter, slice(None)) for letter in layout.letters[:leading])]
        bands = [pages.read(int(number), window) for number in np.ravel(numbers)]
        stored = bands[0] if len(bands) == 1 else np.concatenate(bands, axis=2)
        stored = stored.view(np.uint8) if stored.dtype == bool else stored
        return Samples(stored, pages.valid(window))

    def portable(self) -> "Paged | None":
        """A copy that holds the file's bytes, unless the image needs other files too."""
        return replace(self, file=self.file.held()) if self.stands_alone else None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Paged, (self.file, self.layout, self.stands_alone)
