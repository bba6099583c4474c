"""One image's truth, read under the meaning that was decided for its set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tmseg.core.errors import DataError
from tmseg.core.header import Kind
from tmseg.core.records import Record, Truth
from tmseg.io.masks import berkeley
from tmseg.io.masks.map_planes import MapPlane
from tmseg.io.masks.meaning import Meaning
from tmseg.io.masks.opening import MaskSet
from tmseg.io.masks.records import on_pixels, read_record


def fetch_truth(masks: MaskSet, has_classes: bool, key: str) -> Callable[[], Truth]:
    if not masks.planes:
        name = f"{masks.source.name} ({key})"
        return partial(_loaded_truth, name, masks.source.fetch(key), has_classes)
    planes = [each.fetched() for each in masks.planes[key]]
    return partial(_joined_truth, planes, masks.meaning, has_classes)


def _loaded_truth(name: str, load: Callable[[], Record], has_classes: bool) -> Truth:
    record = load()
    size, arrays = record.geometry.size, record.arrays
    if record.kind == Kind.BOUNDARIES:
        return Truth(name, size, [], [record.geometry.expand(arrays["strength"]) > 0])
    objects = record.geometry.expand(arrays["objects"]) if "objects" in arrays else None
    labels = record.geometry.expand(arrays["labels"])
    return Truth(name, size, [labels], has_classes=has_classes, objects=objects)


def _file_truth(plane: MapPlane, meaning: Meaning, has_classes: bool) -> Truth:
    if plane.is_large:
        return _loaded_truth(plane.name, partial(read_record, "", plane, meaning), has_classes)
    if (stored := plane.read()) is None or meaning is None:
        return berkeley.read_truth(plane.content, plane.name)
    truth = _loaded_truth(plane.name, partial(on_pixels, "", stored, meaning), has_classes)
    return replace(truth, stored=[stored.values] * len(truth.segmentations))


def _joined_truth(planes: list[MapPlane], meaning: Meaning, has_classes: bool) -> Truth:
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
