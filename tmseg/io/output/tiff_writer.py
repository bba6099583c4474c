"""Maps and probabilities as tiled TIFFs, with their image's planes, pixel size and place."""

import json
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial
from html import escape
from typing import IO, Any, Self
from xml.etree import ElementTree

import numpy as np
import tifffile

from tmseg.core.calibration import Calibration
from tmseg.core.errors import DataError
from tmseg.core.header import FORMAT_VERSION, Header, Kind
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID, Record, unchanged
from tmseg.core.units import METRES
from tmseg.io.images.geotiff import place_tags
from tmseg.io.images.tiff_metadata import GDAL_METADATA_TAG, MARK_TAG
from tmseg.io.images.tiff_pages import NO_DATA_TAG
from tmseg.io.output.map_codes import ObjectClasses, map_mark, plane_notes
from tmseg.io.output.png_writer import palette
from tmseg.io.output.tile_spool import TILE, TileSpool

# A classic TIFF ends at 4 GiB, and tiles may grow when their type is widened.
_CLASSIC_BYTES = 1 << 30
_DESCRIPTION_TAG = 270
_RASTER_SIDE = 8 * TILE
_NOTES_OF_A_STACK = "image", "orientation"
_OME_UNITS = {"um": "\u00b5m", "angstrom": "\u00c5", "inch": "in"}


class _TiledTiff:
    """`add` one image, or the planes of one stack. The file is written when the block ends well."""

    def __init__(self, file: IO[bytes], header: Header, made: dict[str, Any] | None = None) -> None:
        self._file, self._header, self._made = file, header, made
        self._spool: TileSpool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._spool:
            with self._spool.file:
                if failure is None:
                    self._write(self._spool)

    def add(self, record: Record, window: Window | None = None) -> None:
        """With a `window`, the record's arrays hold only that part of its geometry."""
        if self._spool is None:
            self._first = Record(record.key, record.kind, record.geometry, {}, record.notes)
            self._spool = self._begin(record)
        elif (keys := {_file_key(record), _file_key(self._first)}) != {_file_key(record)}:
            raise DataError(f"a TIFF holds one image or stack, not {' and '.join(sorted(keys))}")
        self._add(self._spool, record, record.plane.number if record.plane else 0, window)

    def _begin(self, record: Record) -> TileSpool:
        raise NotImplementedError

    def _add(self, spool: TileSpool, record: Record, number: int, window: Window | None) -> None:
        raise NotImplementedError

    def _write(self, spool: TileSpool) -> None:
        raise NotImplementedError

    def _stack(self) -> tuple[str, tuple[int, ...], np.ndarray]:
        """The planes' axes and shape as the image had them, and their numbers in that order."""
        plane = self._first.plane
        axes, shape = (plane.axes, plane.shape) if plane else ("", ())
        numbers = np.arange(math.prod(shape)).reshape(shape)
        if plane and plane.z_first:
            return axes[::-1], shape[::-1], numbers.T.ravel()
        return axes, shape, numbers.ravel()

    def _store(
        self,
        spool: TileSpool,
        pages: Iterable[int],
        mark: dict[str, Any],
        described: list[bytes],
        **options: Any,
    ) -> None:
        text = json.dumps({"version": FORMAT_VERSION} | mark | {"key": _file_key(self._first)})
        tags = [(_DESCRIPTION_TAG, "s", 0, each, True) for each in described]
        tags += [(MARK_TAG, "s", 0, text.encode(), True), *place_tags(self._first.calibration)]
        tags += options.pop("tags", [])
        if (no_data := options.pop("no_data")) is not None:
            tags.append((NO_DATA_TAG, "s", 0, str(no_data).encode(), True))
        options = {"photometric": "minisblack"} | _resolution(self._first.calibration) | options
        handle = tifffile.FileHandle(self._file, "wb", name="map.tif")
        with tifffile.TiffWriter(handle, bigtiff=spool.finish() > _CLASSIC_BYTES) as writer:
            writer.write(
                spool.tiles(pages),
                dtype=spool.dtype,
                tile=(TILE, TILE),
                compression="zlib",
                software="tmseg",
                metadata=None,
                extratags=tags,
                **options,
            )


class MapTiff(_TiledTiff):
    """Labels, objects or boundary strengths. Void is the highest value of the samples' type."""

    def _begin(self, record: Record) -> TileSpool:
        self._objects = ObjectClasses() if "objects" in record.arrays else None
        self._plane_notes: dict[int, dict[str, Any]] = {}
        self._times: dict[int, float] = {}  # In seconds, by frame.
        if self._header.kind == Kind.BOUNDARIES:
            return TileSpool(record.geometry.size, np.uint16(0), unchanged)
        narrowed = partial(_narrowed, np.uint16 if self._objects else np.uint8)
        return TileSpool(record.geometry.size, np.int32(VOID), narrowed)

    def _add(self, spool: TileSpool, record: Record, number: int, window: Window | None) -> None:
        if record.plane and (notes := plane_notes(record)):
            self._plane_notes[number] = notes
        if record.plane and (time := record.calibration.time) is not None:
            self._times[record.plane.index[0]] = time
        names = ["strength" if self._header.kind == Kind.BOUNDARIES else "labels"]
        for part, arrays in _parts(record, names + ["objects"] * bool(self._objects), window):
            if self._objects:
                arrays[0] = self._objects.codes(arrays[0], arrays[1], number)
            spool.add(number, part, arrays[0])

    def _write(self, spool: TileSpool) -> None:
        spool.finish()
        mark, options = map_mark(self._header, self._first, self._made), {}
        if self._first.plane:  # The other notes are of one plane alone.
            mark["notes"] = {n: v for n, v in mark["notes"].items() if n in _NOTES_OF_A_STACK}
            mark |= {"planes": self._plane_notes} if self._plane_notes else {}
            mark |= {"times": self._times} if self._times else {}
        mark["notes"].pop("calibration", None)  # The file's own tags hold it.
        if self._header.kind != Kind.BOUNDARIES:
            mark["void"] = int(np.iinfo(spool.dtype).max)
        if self._objects:
            mark = self._objects.marked(mark)
        if spool.dtype == np.uint8:
            colours = palette(self._header.classes).T * np.uint16(257)
            options = {"photometric": "palette", "colormap": colours}
        axes, stack, numbers = self._stack()
        shape, calibration = (*stack, *spool.size), self._first.calibration
        options |= {"shape": shape, "no_data": mark.get("void")}
        # Fiji opens tiles with Bio-Formats, which takes ImageJ's Z spacing for micrometres in any
        # unit, but reads OME's rightly. ImageJ has no order with Z before T.
        needs_ome = axes == "ZT" or ("Z" in axes and calibration.depth and calibration.unit != "um")
        described = [_ome(axes, shape, spool.dtype, calibration)] if needs_ome else []
        described += _imagej(axes, shape, calibration) if axes != "ZT" else []
        self._store(spool, numbers, mark, described, **options)


class ProbabilityTiff(_TiledTiff):
    """float32, classes first, from records' `probabilities`. What was never added is NaN."""

    def _begin(self, record: Record) -> TileSpool:
        self._classes = record.arrays["probabilities"].shape[2]
        return TileSpool(record.geometry.size, np.float32(np.nan), unchanged)

    def _add(self, spool: TileSpool, record: Record, number: int, window: Window | None) -> None:
        shares, planes = record.arrays["probabilities"], len(self._stack()[2])
        for page in range(self._classes):
            share = shares[..., page]
            if window is None and share.shape != spool.size:
                share = record.cells.expand(share)
            spool.add(page * planes + number, window or _all_of(spool.size), share)

    def _write(self, spool: TileSpool) -> None:
        axes, stack, numbers = self._stack()
        shape, calibration = (self._classes, *stack, *spool.size), self._first.calibration
        names = [each.name for each in self._header.classes or ()]
        options: dict[str, Any] = {"shape": shape, "no_data": "nan"}
        names, described = names if len(names) == self._classes else [], []
        if calibration.place and not stack:  # GDAL finds bands only within one page.
            options["planarconfig"] = "separate" if self._classes > 1 else None
            options["tags"] = [(GDAL_METADATA_TAG, "s", 0, _gdal_names(names), True)]
        else:
            described.append(_ome("C" + axes, shape, spool.dtype, calibration, names))
        pages = (page * len(numbers) + n for page in range(self._classes) for n in numbers)
        mark = {"kind": Kind.PROBABILITIES, "in_folder": bool(self._made), "made": self._made or {}}
        self._store(spool, pages, mark, described, **options)


def _file_key(record: Record) -> str:
    return record.plane.stack if record.plane else record.key


def _all_of(size: tuple[int, int]) -> Window:
    return slice(0, size[0]), slice(0, size[1])


def _parts(
    record: Record, names: list[str], window: Window | None
) -> Iterator[tuple[Window, list[np.ndarray]]]:
    arrays: list[Any] = [record.arrays[name] for name in names]
    if window:
        yield window, arrays
    elif isinstance(arrays[0], Raster):
        for part in windows(record.geometry.size, _RASTER_SIDE):
            yield part, [each[part] for each in arrays]
    else:
        yield _all_of(record.geometry.size), list(map(record.geometry.expand, arrays))


def _narrowed(at_least: type, tile: np.ndarray) -> np.ndarray:
    """VOID wraps to the highest value, which no label may therefore have."""
    return tile.astype(np.promote_types(at_least, np.min_scalar_type(int(tile.max()) + 1)))


def _resolution(calibration: Calibration) -> dict[str, Any]:
    """Pixels for one unit, as the fractions that ImageJ reads."""
    if not calibration.spacing or calibration.place:
        return {}
    most = 2**32 - 1
    counts = (Fraction(1 / side) for side in calibration.spacing[::-1])
    fractions = [n.limit_denominator(max(1, most // math.ceil(n))) for n in counts]
    return {"resolution": [n.as_integer_ratio() for n in fractions], "resolutionunit": "none"}


def _imagej(axes: str, shape: tuple[int, ...], calibration: Calibration) -> list[bytes]:
    stated: dict[str, Any] = {"finterval": calibration.interval}
    if calibration.spacing and not calibration.place:
        unit = calibration.imagej_unit or calibration.unit or "pixel"
        # ImageJ escapes what is not ASCII as Java does.
        stated["unit"] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in unit)
        stated["spacing"] = calibration.depth
    stated = {name: value for name, value in stated.items() if value is not None}
    text = tifffile.imagej_description(shape, axes + "YX", **stated)
    return [text.encode()] if axes or stated else []


def _gdal_names(names: list[str]) -> bytes:
    root = ElementTree.Element("GDALMetadata")
    for band, name in enumerate(names):
        stated = {"name": "DESCRIPTION", "sample": str(band), "role": "description"}
        # GDAL escapes a value once more than XML does.
        ElementTree.SubElement(root, "Item", stated).text = escape(name, quote=False)
    return ElementTree.tostring(root, "unicode").encode()


def _ome(
    axes: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    calibration: Calibration,
    names: list[str] | None = None,
) -> bytes:
    stated: dict[str, Any] = {"Channel": {"Name": names}} if names else {}
    stated |= {"TimeIncrement": calibration.interval} if calibration.interval else {}
    if calibration.spacing and calibration.unit in METRES:
        unit = _OME_UNITS.get(str(calibration.unit), calibration.unit)
        for axis, length in zip("YXZ", filter(None, (*calibration.spacing, calibration.depth))):
            stated |= {f"PhysicalSize{axis}": length, f"PhysicalSize{axis}Unit": unit}
    # A random UUID would make the same result differ in its bytes.
    xml = tifffile.OmeXml(UUID="00000000-0000-0000-0000-000000000000", Creator="tmseg")
    pages = math.prod(shape[:-2]), 1, 1, shape[-2], shape[-1], 1
    xml.addimage(dtype, shape, pages, axes=axes + "YX", **stated)
    return xml.tostring(declaration=True).encode()
