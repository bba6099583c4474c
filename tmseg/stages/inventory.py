"""The regions of each image or stack: measured, numbered, and kept or left out.

`measure` makes its tables from this and `render` its pictures, so the two always agree.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import SettingError, suggestion
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.planes import Plane
from tmseg.core.raster import Window
from tmseg.core.records import Record, Source, unchanged
from tmseg.core.settings.measuring import MeasureSettings, RegionSettings, sides_and_unit
from tmseg.core.sizes import in_pixels
from tmseg.core.units import METRES, unit_named
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.io.masks.class_lists import is_named
from tmseg.maps import measures
from tmseg.maps.intensities import Intensities, Rings, intensities
from tmseg.maps.measures import Columns
from tmseg.maps.regions import Regions, find_regions, joined, overlapping
from tmseg.maps.surfaces import Crossings
from tmseg.stages.run import Fetch, Run, check_same_size

log = logging.getLogger(__name__)

PIXELS = "px"


class Band(NamedTuple):
    """A band of an image: its number from 1, and its name if the file gives one."""

    number: int
    name: str | None


@dataclass(frozen=True)
class Inventory:
    """The regions of one image or stack. A *section* is a region of one plane.

    In Z, sections form a *body*; elsewhere each section is a body by itself. `sections` has each
    one's measures, and these columns:
    - `plane`: its plane's place in `keys`;
    - `body`: its body, counted from 0;
    - `region`: the number that users see, or 0 for the ground between objects;
    - `kept`: whether it passed the filters;
    - `is_thing`: whether it is neither background nor, with `--keep`, of another class;
    - `mother`: in a track's first plane, the number of the object that it came from, or else 0.
    """

    name: str
    keys: list[str]
    planes: list[Plane | None]
    scale: Calibration
    sections: Columns
    bands: dict[Band, Intensities]
    confidences: dict[str, float]  # By key, where a learnt model noted one for the whole plane.
    seconds: np.ndarray  # By plane: the time of its frame, or NaN.
    widths: np.ndarray  # As `Skeletons.widths`, by section. Empty unless they were asked for.
    is_taught: bool  # Whether the model that made the labels learnt from this image.

    @property
    def has_bodies(self) -> bool:
        """Whether it is a stack in Z."""
        return _depth_index(self.planes[0]) is not None

    @property
    def is_series(self) -> bool:
        """Whether it is a series in T."""
        return bool(self.planes[0] and "T" in self.planes[0].axes)

    def by_key(self, column: np.ndarray) -> dict[str, np.ndarray]:
        """A column of the sections, cut into each plane's, in the order of `regions_of`."""
        ends = np.searchsorted(self.sections["plane"], range(1, len(self.keys)))
        return dict(zip(self.keys, np.split(column, ends)))


def regions_of(record: Record) -> Regions:
    """The record's objects, and the connected pieces of the rest, at the image's full size."""
    arrays, expand = record.arrays, record.geometry.expand
    objects = expand(arrays["objects"]) if "objects" in arrays else None
    return find_regions(expand(arrays["labels"]), objects)


def check_fits(record: Record, image: Image) -> None:
    """Raise an error unless the labels and their image have one size, and lie on one grid."""
    notes = {"calibration": image.calibration.to_json()}
    check_same_size(record, Record("", Kind.IMAGES, Geometry.plain(image.size), {}, notes), "image")


def scale_of(record: Record, image: Calibration | None, pixel_size: str | None) -> Calibration:
    """The size of a pixel: the option's, or else the labels', or else their image's, or else 1."""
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


def band_values(
    record: Record,
    regions: Regions,
    things: np.ndarray,
    image: Image,
    bands: tuple[int, ...] | None,
    settings: RegionSettings,
    where: Callable[[Window], np.ndarray] | None = None,
) -> dict[Band, Intensities]:
    """The image's values in each region, or only in those of its pixels `where` picks.

    With `--local-background`, each of the `things` has that of its ring subtracted.
    """
    chosen, names = image.chosen(bands), image.names
    # A window of a map notes where in the image it lies.
    if not (corner := record.notes.get("corner", ())):
        check_fits(record, image)

    def read(window: Window) -> np.ma.MaskedArray:
        rows, columns = (
            slice(s.start + at, s.stop + at) for s, at in zip(window, corner or (0, 0))
        )
        return image.values((rows, columns), bands=chosen)

    def read_part(window: Window) -> np.ma.MaskedArray:
        values = read(window)
        return (
            np.ma.MaskedArray(values.data, values.mask | ~where(window)[..., None])
            if where
            else values
        )

    found = intensities(regions, read_part, len(chosen))
    if isinstance(settings, MeasureSettings) and settings.local_background:
        scale = scale_of(record, image.calibration, settings.pixel_size)
        width = in_pixels("--local-background", settings.local_background, scale, 1)
        rings = intensities(Rings(regions, things, max(width, 1)), read, len(chosen))
        found = [own.less(ring.statistics()["mean"]) for own, ring in zip(found, rings)]
    return {Band(n, names[n - 1] if names else None): each for n, each in zip(chosen, found)}


def stacked_bands(planes: Sequence[dict[Band, Intensities]]) -> dict[Band, Intensities]:
    """The planes' intensities, joined in the order of their sections."""
    return {band: Intensities(*np.hstack([each[band] for each in planes])) for band in planes[0]}


@dataclass(frozen=True)
class _MeasuredPlane:
    """What a worker hands back for one plane. In Z, its `regions` link it to the next."""

    key: str
    plane: Plane | None
    scale: Calibration
    columns: Columns
    notes: dict[str, Any]
    time: float | None  # In seconds, if the file states it for this very frame.
    regions: Regions | None
    bands: dict[Band, Intensities]
    widths: np.ndarray


@dataclass(frozen=True)
class _Measuring:
    """Measures one plane, in a worker."""

    header: Header
    settings: RegionSettings
    shapes: bool
    bands: tuple[int, ...] | None

    def __call__(self, record: Record, image: Image | Calibration | None = None) -> _MeasuredPlane:
        stated = image.calibration if isinstance(image, Image) else image
        scale, regions = scale_of(record, stated, self.settings.pixel_size), regions_of(record)
        columns = measures.sizes(regions, scale) | {"object": regions.objects}
        columns["is_ground"] = (regions.objects == 0) & ("objects" in record.arrays)
        if (ground := _ground(self.header)) is not None:
            columns["is_ground"] &= np.isin(regions.labels, ground)
        sure, mothers = record.confidences, record.notes.get("mothers", {})
        numbers = regions.objects.tolist()
        columns["confidence"] = np.array([sure.get(n, np.nan) for n in numbers])
        columns["mother"] = np.array([mothers.get(str(n), 0) for n in numbers], int)
        classes, widths = self.header.classes, np.zeros((3, 0))
        kept = ids_named(self.settings.keep, classes, "--keep")
        # The background gets no skeleton unless it is kept: that would take most of the time.
        wanted = np.isin(regions.labels, kept or background_ids(classes), invert=not kept)
        wanted &= ~columns["is_ground"]
        # In another tool's masks with no class names, 0 is what lies round the things.
        zero_counts = bool(kept or self.header.stages or is_named(classes))
        columns["is_thing"] = wanted & ((regions.labels != 0) | (regions.objects > 0) | zero_counts)
        if self.shapes:
            shapes, along = measures.shapes(regions, scale, columns["area"], wanted)
            columns |= shapes
            widths = along if getattr(self.settings, "size", None) == "local_width" else widths
        if transform := record.calibration.transform or (stated and stated.transform):
            (a, b, c, d, e, f), (height, width) = transform, scale.spacing or (1, 1)
            x, y = columns["centroid_x"] / width + 0.5, columns["centroid_y"] / height + 0.5
            columns |= {"map_x": a * x + b * y + c, "map_y": d * x + e * y + f}
        bands = {}
        if isinstance(image, Image):
            bands = band_values(
                record, regions, columns["is_thing"], image, self.bands, self.settings
            )
        time = (
            stated.time if stated and record.calibration.time is None else record.calibration.time
        )
        linked = None if _depth_index(record.plane) is None else regions
        return _MeasuredPlane(
            record.key, record.plane, scale, columns, record.notes, time, linked, bands, widths
        )


def inventories(
    source: Source,
    images: Images | None,
    settings: RegionSettings,
    run: Run,
    shapes: bool = False,
    bands: tuple[int, ...] | None = None,
    is_check: bool = False,
) -> list[Inventory]:
    """An inventory of each image or stack.

    `shapes` adds the measures that take long. `bands` adds the images' values in those bands, and
    () stands for all of them. A set that `is_check` of another may lack a kept class.
    """
    kept = ids_named(settings.keep, source.header.classes, "--keep")
    work = _Measuring(source.header, settings, shapes, bands)
    fetches = [_image_fetch(images.paired_with(source), bands is not None)] if images else []
    planes = run.each(work, source, "measure", *fetches)
    left_out = Counter[str]()
    found = [
        _filtered(_numbered(name, own, shapes), settings, kept, left_out)
        for name, own in groupby(planes, lambda each: source.file_key(each.key))
    ]
    if is_check:
        return found
    for label in set(kept) - {each.id for each in source.header.classes or ()}:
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
    """The classes whose pixels outside objects are no regions. None stands for every class.

    Whatever `tmseg objects` passed over is such ground. But in annotations, a crowd that is not
    split into objects is still a region.
    """
    background = background_ids(header.classes)
    if not background or any(each["stage"] == "objects" for each in header.stages):
        return None
    return background


def _depth_index(plane: Plane | None) -> int | None:
    return plane.index[-1] if plane and "Z" in plane.axes else None


def frame_of(plane: Plane | None) -> int:
    """The plane's time point, from 0."""
    return plane.index[0] if plane and "T" in plane.axes else 0


def _numbered(name: str, measured: Iterable[_MeasuredPlane], surfaces: bool) -> Inventory:
    """Join an image's or stack's planes, and number its regions.

    Objects keep their numbers. Other regions of one label that overlap in Z are one body.
    """
    planes, pairs, count = list[_MeasuredPlane](), [np.zeros((2, 0), int)], 0
    last: dict[int, tuple[Regions, int, int]] = {}  # By frame: regions, first row, Z.
    crossings, contacts, widths = None, [], []
    for each in measured:
        frame, z = frame_of(each.plane), _depth_index(each.plane)
        if each.regions is not None and z is not None:
            neighbours = [(each.regions, count)]
            if frame in last and last[frame][2] == z - 1:
                before, first, _ = last[frame]
                pairs.append(overlapping(before, each.regions) + np.array([[first], [count]]))
                neighbours.append((before, first))
            last[frame] = each.regions, count, z
            if surfaces and each.scale.depth:
                crossings = crossings or Crossings(
                    (each.scale.depth, *(each.scale.spacing or (1, 1)))
                )
                contacts += [
                    crossings.contacts(other, each.regions) + np.array([at, count, 0])
                    for other, at in neighbours
                ]
        planes.append(replace(each, regions=None))
        widths.append(each.widths + np.array([[count], [0], [0]]))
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
    if crossings:  # Each section's part of its body's surface.
        one, other, hidden = np.concatenate(contacts).T
        inside = table["body"][one.astype(int)] == table["body"][other.astype(int)]
        table["surface_area"] = crossings.areas.sum() * table["pixels"] - np.bincount(
            one.astype(int), hidden * inside, count
        )
    keys, places = [each.key for each in planes], [each.plane for each in planes]
    noted = {each.key: each.notes.get("confidence") for each in planes}
    sure = {key: float(value) for key, value in noted.items() if isinstance(value, Real)}
    seconds = np.array([each.time for each in planes], float)
    if np.isnan(seconds).any():
        seconds = np.array(list(map(frame_of, places))) * (planes[0].scale.interval or np.nan)
    bands, is_taught = (
        stacked_bands([each.bands for each in planes]),
        any(each.notes.get("taught") for each in planes),
    )
    return Inventory(
        name,
        keys,
        places,
        planes[0].scale,
        table,
        bands,
        sure,
        seconds,
        np.hstack(widths),
        is_taught,
    )


def _filtered(
    inventory: Inventory, settings: RegionSettings, kept: tuple[int, ...], left_out: Counter[str]
) -> Inventory:
    """The inventory with the column `kept`. A body stays or goes whole.

    `left_out` counts each body that goes under the first filter that it fails.
    """
    table, failing = inventory.sections, {}
    body = table["body"]
    if kept:
        failing["of other classes (--keep)"] = np.bincount(body, np.isin(table["label"], kept)) == 0
    scale, axes = inventory.scale, 3 if inventory.has_bodies else 2
    pixels, width = np.bincount(body, table["pixels"]), (scale.spacing or (1, 1))[1]
    if least := settings.min_area:
        words = least if isinstance(least, str) else f"{least:,} pixels"
        failing[f"under {words} (--min-area)"] = pixels < in_pixels(
            "--min-area", least, scale, axes
        )
    if least := settings.min_size:
        if axes == 3 and not scale.depth:
            raise SettingError("--min-size needs the step in Z, as in --pixel-size 0.2x0.2x1um")
        areas = np.bincount(body, table["area"])
        diameters = (
            np.cbrt(6 / np.pi * areas * (scale.depth or 1))
            if axes == 3
            else np.sqrt(4 / np.pi * areas)
        )
        failing[f"under {least} across (--min-size)"] = diameters < width * in_pixels(
            "--min-size", least, scale, 1
        )
    if settings.drop_edge:
        failing["at the edge (--drop-edge)"] = np.bincount(body, table["touches_edge"]) > 0
    stays = np.bincount(body, table["region"]) > 0
    for reason, fails in failing.items():
        left_out[reason] += int((stays & fails).sum())
        stays &= ~fails
    return replace(inventory, sections=table | {"kept": stays[body]})
