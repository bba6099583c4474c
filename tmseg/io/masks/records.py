"""A map under its set's meaning, as a record or as truth. A large one is read by window."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.raster import Raster, Window
from tmseg.core.records import Record, Truth
from tmseg.io.masks import berkeley
from tmseg.io.masks.legend import Arrays, Legend
from tmseg.io.masks.map_planes import MapPlane
from tmseg.io.masks.meaning import Meaning
from tmseg.io.masks.stored_map import StoredMap
from tmseg.io.masks.strengths import StrengthScale


def read_record(key: str, plane: MapPlane, meaning: Meaning, patch: int = 1) -> Record:
    if meaning is None:
        return berkeley.mat_record(key, plane.content, plane.name)
    if plane.is_large and isinstance(meaning, Legend):
        names = ["labels", *["objects"] * meaning.objects]
        read = partial(_window, plane, meaning)
        size, mark = plane.content.size, plane.mark
        record = Record(key, Kind.LABELS, Geometry.plain(size), _rasters(key, size, read, names))
    else:
        stored = _stored(plane)
        record, mark = _on_pixels(key, stored, meaning), stored.mark
        record = _on_cells(record, mark, plane.name, patch)
    stack = plane.plane.stack if plane.plane else key
    notes: dict[str, Any] = {} if mark.get("key", stack) == stack else {"image": str(mark["key"])}
    notes |= mark.get("notes", {}) | ({"plane": plane.plane.to_json()} if plane.plane else {})
    if calibration := plane.calibration.to_json():
        notes["calibration"] = calibration
    return replace(record, notes=notes | record.notes)


def _on_pixels(key: str, stored: StoredMap, meaning: Legend | StrengthScale) -> Record:
    kind = Kind.LABELS if isinstance(meaning, Legend) else Kind.BOUNDARIES
    if stored.mark.get("kind", kind) != kind:
        raise DataError(f"{stored.name} holds {stored.mark['kind']}, but {kind} are being read")
    return Record(key, kind, Geometry.plain(stored.values.shape), meaning.apply(stored))


def _stored(plane: MapPlane, window: Window | None = None) -> StoredMap:
    if (stored := plane.read(window)) is None:
        raise DataError(f"{plane.name}: holds a Berkeley file's variables, unlike those beside it")
    return stored


def _window(plane: MapPlane, legend: Legend, window: Window) -> Arrays:
    return legend.apply(_stored(plane, window))


def _on_cells(record: Record, mark: dict[str, Any], name: str, patch: int) -> Record:
    """The record back on the grid that its mark, or else `patch`, says that it came from."""
    plain, has_labels = record.geometry, record.kind == Kind.LABELS
    cells = Geometry.from_json(mark) if "size" in mark else plain
    if cells.size != plain.size or cells == plain:  # It may have been resized since.
        cells = replace(plain, patch=patch)
    if patch not in (1, cells.patch):
        raise DataError(f"{name}: its cells are {cells.patch} pixels wide, not --patch {patch}")
    if cells == plain:
        return record
    grids = {n: grid for n, a in record.arrays.items() if (grid := cells.contract(a)) is not None}
    if len(grids) == len(record.arrays):
        return replace(record, geometry=cells, arrays=grids)
    if patch > 1:
        raise DataError(f"{name}: labels vary inside patches of --patch {patch} pixels")
    # It was edited, or has finer edges than its cells. Masks still count in those cells.
    return replace(record, notes={"cells": cells.to_json()} if has_labels else {})


def changed(record: Record, change: Callable[[Arrays], Arrays]) -> Record:
    """With its arrays changed pixel by pixel, or if they are large, as windows are read."""
    if not isinstance(record.arrays["labels"], Raster):
        return replace(record, arrays=change(record.arrays))
    window = partial(_changed_window, change, record.arrays)
    return replace(record, arrays=_rasters(record.key, record.geometry.size, window, record.arrays))


def _changed_window(change: Callable[[Arrays], Arrays], arrays: Arrays, window: Window) -> Arrays:
    return change({name: array[window] for name, array in arrays.items()})


def _rasters(
    key: str, size: tuple[int, int], read: Callable[[Window], Arrays], names: Iterable[str]
) -> dict[str, Any]:
    return {n: Raster(key, size, np.dtype(np.int32), partial(_one, read, n)) for n in names}


def _one(read: Callable[[Window], Arrays], name: str, window: Window) -> np.ndarray:
    return read(window)[name]


def loaded_truth(name: str, load: Callable[[], Record], has_classes: bool) -> Truth:
    record = load()
    size, arrays = record.geometry.size, record.arrays
    if record.kind == Kind.BOUNDARIES:
        return Truth(name, size, [], [record.geometry.expand(arrays["strength"]) > 0])
    objects = record.geometry.expand(arrays["objects"]) if "objects" in arrays else None
    labels = record.geometry.expand(arrays["labels"])
    return Truth(name, size, [labels], has_classes=has_classes, objects=objects)


def _file_truth(plane: MapPlane, meaning: Meaning, has_classes: bool) -> Truth:
    if plane.is_large:
        return loaded_truth(plane.name, partial(read_record, "", plane, meaning), has_classes)
    if (stored := plane.read()) is None or meaning is None:
        return berkeley.read_truth(plane.content, plane.name)
    truth = loaded_truth(plane.name, partial(_on_pixels, "", stored, meaning), has_classes)
    return replace(truth, stored=[stored.values] * len(truth.segmentations))


def read_truth(planes: list[MapPlane], meaning: Meaning, has_classes: bool) -> Truth:
    """What all of an image's annotators drew."""
    first, *_ = parts = [_file_truth(plane, meaning, has_classes) for plane in planes]
    if len({m.shape for p in parts for m in p.segmentations + (p.boundaries or [])}) > 1:
        raise DataError(f"{first.source}: this image's annotations differ in size")
    if len(parts) == 1:
        return first
    drawn = [part.boundaries for part in parts if part.boundaries is not None]
    regions = [part.segmentations for part in parts if part.segmentations]
    if len(parts) not in (len(drawn), len(regions)):
        raise DataError(f"{first.source}: annotators' files differ in kind")
    if first.objects is not None:
        raise DataError(f"{first.source}: objects need one annotator; choose with --annotator")
    return Truth(
        first.source,
        first.shape,
        [m for maps in regions for m in maps] if len(regions) == len(parts) else [],
        [m for maps in drawn for m in maps] if len(drawn) == len(parts) else None,
        stored=[m for part in parts for m in part.stored or part.segmentations],
    )
