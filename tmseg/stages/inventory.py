"""The regions of each image or stack: measured, numbered, and kept or left out.

`measure` makes its tables from this and `render` its pictures, so the two always agree.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import METRES, Calibration, unit_named
from tmseg.core.errors import SettingError, suggestion
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.planes import Plane
from tmseg.core.records import Record, Source, unchanged
from tmseg.core.settings.measuring import RegionSettings, sides_and_unit
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.maps import measures
from tmseg.maps.intensities import Intensities, intensities
from tmseg.maps.measures import Columns
from tmseg.maps.regions import Regions, find_regions, joined, overlapping
from tmseg.stages.run import Fetch, Run, check_same_size

log = logging.getLogger(__name__)

PIXELS = "px"


class Band(NamedTuple):
    number: int
    name: str | None


@dataclass(frozen=True)
class Inventory:
    """One image or stack. A section is a region of one plane; in Z, sections form a body.

    Beside the measures, `sections` has each one's `plane` (its place in `keys`), `body` (from 0),
    `region` (the number that users see, or 0 for the ground between objects) and `kept`.
    """

    name: str
    keys: list[str]
    planes: list[Plane | None]
    scale: Calibration
    sections: Columns
    bands: dict[Band, Intensities]
    confidences: dict[str, float]  # By key, where a learnt model noted one.

    @property
    def has_bodies(self) -> bool:
        return _depth_index(self.planes[0]) is not None

    def by_key(self, column: np.ndarray) -> dict[str, np.ndarray]:
        """A column of the sections, cut into each plane's, in the order of `regions_of`."""
        ends = np.searchsorted(self.sections["plane"], range(1, len(self.keys)))
        return dict(zip(self.keys, np.split(column, ends)))


def regions_of(record: Record) -> Regions:
    arrays, expand = record.arrays, record.geometry.expand
    objects = expand(arrays["objects"]) if "objects" in arrays else None
    return find_regions(expand(arrays["labels"]), objects)


def check_fits(record: Record, image: Image) -> None:
    check_same_size(record, Record("", Kind.IMAGES, Geometry.plain(image.size), {}), "image")


def scale_of(record: Record, image: Calibration | None, pixel_size: str | None) -> Calibration:
    """The option's, or else the labels', or else their image's, or else pixels."""
    stated = record.calibration if record.calibration.spacing or not image else image
    sides, word = sides_and_unit(pixel_size) if pixel_size else ([], "")
    if (sides, word) in (([1], ""), ([1], PIXELS)) or not (sides or stated.spacing):
        return Calibration((1, 1), PIXELS, 1, interval=stated.interval)
    if not sides:
        return stated
    if (unit := unit_named(word)) and unit not in METRES:
        raise SettingError(f"--pixel-size {pixel_size}: unknown unit; {suggestion(unit, METRES)}")
    depth = sides[2] if len(sides) == 3 else None
    if not depth and stated.depth and unit and stated.unit in METRES:
        depth = stated.depth * METRES[stated.unit] / METRES[unit]
    return Calibration((sides[:2][-1], sides[0]), unit, depth, interval=stated.interval)


@dataclass(frozen=True)
class _Section:
    """What a worker hands back for one plane. `regions` is there to link it to the next."""

    key: str
    plane: Plane | None
    scale: Calibration
    columns: Columns
    confidence: Any
    regions: Regions | None
    bands: dict[Band, Intensities]


@dataclass(frozen=True)
class _Measuring:
    """`ground` are the classes that are no regions outside objects; None stands for all.

    The `background` gets no skeleton unless it is `kept`: that would take most of the time.
    """

    pixel_size: str | None
    kept: tuple[int, ...]
    background: tuple[int, ...]
    ground: tuple[int, ...] | None
    shapes: bool
    bands: tuple[int, ...] | None

    def __call__(self, record: Record, image: Image | Calibration | None = None) -> _Section:
        stated = image.calibration if isinstance(image, Image) else image
        scale, regions = scale_of(record, stated, self.pixel_size), regions_of(record)
        columns = measures.sizes(regions, scale) | {"object": regions.objects}
        columns["is_ground"] = (regions.objects == 0) & ("objects" in record.arrays)
        sure = record.confidences
        columns["confidence"] = np.array([sure.get(n, np.nan) for n in regions.objects.tolist()])
        if self.ground is not None:
            columns["is_ground"] &= np.isin(regions.labels, self.ground)
        if self.shapes:
            wanted = np.isin(regions.labels, self.kept or self.background, invert=not self.kept)
            wanted &= ~columns["is_ground"]
            columns |= measures.shapes(regions, scale, columns["area"], wanted)
        if transform := record.calibration.transform or (stated and stated.transform):
            (a, b, c, d, e, f), (height, width) = transform, scale.spacing or (1, 1)
            x, y = columns["centroid_x"] / width + 0.5, columns["centroid_y"] / height + 0.5
            columns |= {"map_x": a * x + b * y + c, "map_y": d * x + e * y + f}
        confidence = record.notes.get("confidence")
        linked = None if _depth_index(record.plane) is None else regions
        section = _Section(record.key, record.plane, scale, columns, confidence, linked, {})
        if not isinstance(image, Image):
            return section
        check_fits(record, image)
        chosen, names = image.chosen(self.bands), image.names
        found = intensities(regions, partial(image.values, bands=chosen), len(chosen))
        bands = (Band(number, names[number - 1] if names else None) for number in chosen)
        return replace(section, bands=dict(zip(bands, found)))


def inventories(
    source: Source,
    images: Images | None,
    settings: RegionSettings,
    run: Run,
    shapes: bool = False,
    bands: tuple[int, ...] | None = None,
) -> list[Inventory]:
    """With `bands`, also the images' values in those; () stands for all of them."""
    kept = ids_named(settings.keep, source.header.classes, "--keep")
    background, ground = background_ids(source.header.classes), _ground(source.header)
    work = _Measuring(settings.pixel_size, kept, background, ground, shapes, bands)
    fetches = [_image_fetch(images.paired_with(source), bands is not None)] if images else []
    sections = run.each(work, source, "measure", *fetches)
    left_out = Counter[str]()
    found = [
        _filtered(_numbered(name, own), settings, kept, left_out)
        for name, own in groupby(sections, lambda each: source.file_key(each.key))
    ]
    known = {each.id for each in source.header.classes or ()}
    for label in set(kept) - known:
        if not any(label in each.sections["label"] for each in found):
            raise SettingError(f"--keep {label}: {source.name} holds no such label")
    if left_out:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        log.info("regions left out: %s", counts)
    return found


def _image_fetch(images: Images, values: bool) -> Fetch:
    read = images.stored if values else lambda key: images.image(key).calibration
    return lambda key: partial(unchanged, read(key))


def _ground(header: Header) -> tuple[int, ...] | None:
    """What `tmseg objects` passed over is all ground. An annotated crowd is still a region."""
    background = background_ids(header.classes)
    if not background or any(each["stage"] == "objects" for each in header.stages):
        return None
    return background


def _depth_index(plane: Plane | None) -> int | None:
    return plane.index[-1] if plane and "Z" in plane.axes else None


def frame_of(plane: Plane | None) -> int:
    """Its time point, from 0."""
    return plane.index[0] if plane and "T" in plane.axes else 0


def _numbered(name: str, sections: Iterable[_Section]) -> Inventory:
    """Objects keep their numbers. Other regions of one label that overlap in Z are one body."""
    planes, pairs, count = list[_Section](), [np.zeros((2, 0), int)], 0
    last: dict[int, tuple[Regions, int, int]] = {}  # By frame: regions, first row, Z.
    for each in sections:
        frame, z = frame_of(each.plane), _depth_index(each.plane)
        if each.regions is not None and z is not None:
            if frame in last and last[frame][2] == z - 1:
                before, first, _ = last[frame]
                pairs.append(overlapping(before, each.regions) + np.array([[first], [count]]))
            last[frame] = each.regions, count, z
        planes.append(replace(each, regions=None))
        count += len(each.columns["label"])
    table = {n: np.concatenate([each.columns[n] for each in planes]) for n in planes[0].columns}
    table["plane"] = np.repeat(range(len(planes)), [len(each.columns["label"]) for each in planes])
    region, links = table.pop("object"), np.concatenate(pairs, axis=1)
    loose = (region == 0) & ~table.pop("is_ground")
    links = links[:, loose[links].all(axis=0) & np.equal(*table["label"][links])]
    groups = np.unique(joined(count, links)[loose], return_inverse=True)[1]
    region[loose] = region.max(initial=0) + 1 + groups
    frames = np.array([frame_of(each.plane) for each in planes])[table["plane"]]
    table["region"] = region
    table["body"] = np.unique(frames << 32 | region, return_inverse=True)[1]
    for place, each in enumerate(planes):
        if each.plane and _depth_index(each.plane) in (0, each.plane.shape[-1] - 1):
            table["touches_edge"][table["plane"] == place] = 1
    bands = {
        band: Intensities(*np.hstack([each.bands[band] for each in planes]))
        for band in planes[0].bands
    }
    keys, places = [each.key for each in planes], [each.plane for each in planes]
    sure = {
        each.key: float(each.confidence) for each in planes if isinstance(each.confidence, Real)
    }
    return Inventory(name, keys, places, planes[0].scale, table, bands, sure)


def _filtered(
    inventory: Inventory, settings: RegionSettings, kept: tuple[int, ...], left_out: Counter[str]
) -> Inventory:
    """A body stays or goes whole. `left_out` counts each under the first filter that it fails."""
    table, failing = inventory.sections, {}
    body = table["body"]
    if kept:
        failing["of other classes (--keep)"] = np.bincount(body, np.isin(table["label"], kept)) == 0
    if least := settings.min_area:
        failing[f"under {least:,} pixels (--min-area)"] = np.bincount(body, table["pixels"]) < least
    if settings.drop_edge:
        failing["at the edge (--drop-edge)"] = np.bincount(body, table["touches_edge"]) > 0
    stays = np.bincount(body, table["region"]) > 0
    for reason, fails in failing.items():
        left_out[reason] += int((stays & fails).sum())
        stays &= ~fails
    return replace(inventory, sections=table | {"kept": stays[body]})
