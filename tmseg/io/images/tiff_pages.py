"""The pages of a TIFF, read by window: only the tiles, strips or rows that it touches."""

import math
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import tifffile

from tmseg.core.raster import Window, overlaps
from tmseg.io.images.axes import Layout
from tmseg.io.images.storage import ImageFile, Samples

NO_DATA_TAG = 42113
# Neighbouring windows share tiles, and a whole row of windows shares strips.
_KEPT_TILE_BYTES, _KEPT_STRIP_BYTES = 32 << 20, 640 << 20
MAX_SEGMENT_BYTES = _KEPT_STRIP_BYTES // 2
_NAMES_FILES = re.compile(r"\b(FileName|MetadataFile)=")
_METADATA_FILE = re.compile(r'<(?:\w+:)?BinaryOnly[^>]*MetadataFile="([^"]+)"')


class TiffPages:
    """The image itself, without the smaller levels of a pyramid or its thumbnail."""

    def __init__(self, source: ImageFile) -> None:
        self.file = _parsed(source)
        images = [each for each in self.file.series if not each.keyframe.is_mask]
        if not images:
            raise ValueError("it holds no image, or was cut short")
        self.series = first = max(images, key=_area)
        self.page = first.keyframe
        self.smaller = [each for each in images if _area(each) < _area(first)]
        self._parts = [each for each in images if _area(each) == _area(first)]
        self.axes, self.shape = first.get_axes(squeeze=True), first.get_shape(squeeze=True)
        if len(self._parts) > 1:  # Pages that were appended one by one.
            if self.file.is_ome or len({(each.shape, each.dtype) for each in self._parts}) > 1:
                raise ValueError("it holds several images; save each as a file of its own")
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
        stated = self.page.tags.valueof(NO_DATA_TAG)
        return float(stated) if stated else None

    def whole(self) -> np.ndarray:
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
                    segment = decoded(span, layout.decode, index, **tables)
                    part = fill if segment is None else segment[0, from_rows, from_columns]
                    planes[band, to_rows, to_columns] = part
        return planes


def _decoded(
    handle: Any, lock: threading.Lock, span: tuple[int, int], decode: Any, index: int, **tables: Any
) -> np.ndarray | None:
    """None for a tile or strip that the file leaves out."""
    return decode(_bytes(handle, lock, [span]), index, **tables)[0] if all(span) else None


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


def _parsed(source: ImageFile) -> tifffile.TiffFile:
    if source.content is not None or source.path is None:
        file = tifffile.TiffFile(source.open(), name="image.tif")
        if source.path is None or not _NAMES_FILES.search(file.ome_metadata or ""):
            return file
    # An OME-TIFF finds its other files beside itself.
    file = tifffile.TiffFile(source.path)
    if not (named := _METADATA_FILE.search(file.ome_metadata or "")):
        return file
    file.close()
    companion = source.path.with_name(named[1])
    if not companion.is_file():
        raise ValueError(f"its metadata are in {named[1]}, which is not beside it")
    is_tiff = companion.suffix.lower().startswith(".tif")
    text = tifffile.tiffcomment(companion) if is_tiff else companion.read_text("utf-8")
    return tifffile.TiffFile(source.path, omexml=str(text))


@dataclass(frozen=True)
class Paged:
    """A TIFF whose pages are the image's planes or bands. The file is opened when first read."""

    file: ImageFile
    layout: Layout
    stands_alone: bool  # Whether no other file belongs to it.

    @cached_property
    def _pages(self) -> TiffPages:
        return TiffPages(self.file)

    def read(self, plane: tuple[int, ...], window: Window | None) -> Samples:
        pages, layout = self._pages, self.layout
        leading = len(layout.shape) - len(pages.page.shape)
        at = dict(zip(layout.plane_axes, plane))
        numbers = np.arange(math.prod(layout.shape[:leading])).reshape(layout.shape[:leading])
        numbers = numbers[tuple(at.get(letter, slice(None)) for letter in layout.letters[:leading])]
        bands = [pages.read(int(number), window) for number in np.ravel(numbers)]
        stored = bands[0] if len(bands) == 1 else np.concatenate(bands, axis=2)
        return Samples(
            stored.view(np.uint8) if stored.dtype == bool else stored, pages.valid(window)
        )

    def portable(self) -> "Paged | None":
        return replace(self, file=self.file.held()) if self.stands_alone else None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Paged, (self.file, self.layout, self.stands_alone)
