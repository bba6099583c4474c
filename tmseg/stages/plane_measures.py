"""Measuring the regions of one image or plane, which a worker does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import SettingError, suggestion
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.planes import Plane, has_z
from tmseg.core.raster import Window, inside
from tmseg.core.records import Record
from tmseg.core.settings.measuring import MeasureSettings, RegionSettings, sides_and_unit
from tmseg.core.sizes import in_pixels
from tmseg.core.units import METRES, unit_named
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.images.image import Image
from tmseg.io.masks.class_lists import is_named
from tmseg.maps import measures
from tmseg.maps.intensities import Intensities, Rings, intensities
from tmseg.maps.regions import Regions, find_regions
from tmseg.stages.run import check_same_size

PIXELS = "px"


class Band(NamedTuple):
    """A band of an image: its number from 1, and its name if the file gives one."""

    number: int
    name: str | None


class MeasuredPlane(NamedTuple):
    """What a worker hands back for one plane. In Z, its `regions` link it to the next."""

    key: str
    plane: Plane | None
    scale: Calibration
    columns: measures.Columns
    notes: dict[str, Any]
    time: float | None  # In seconds, if the file states it for this very frame.
    regions: Regions | None
    bands: dict[Band, Intensities]
    widths: np.ndarray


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
    if "corner" not in record.notes:  # Only a window of a map has this note: where it lies.
        check_fits(record, image)
    top, left = record.notes.get("corner", (0, 0))

    def read(window: Window) -> np.ma.MaskedArray:
        return image.values(inside(np.s_[top:, left:], window), bands=chosen)

    def read_part(window: Window) -> np.ma.MaskedArray:
        # The new mask adds to that of the missing values.
        outside = np.dstack([~where(window)] * len(chosen)) if where else np.ma.nomask
        return np.ma.MaskedArray(read(window), outside)

    found = intensities(regions, read_part if where else read, len(chosen))
    if isinstance(settings, MeasureSettings) and settings.local_background:
        scale = scale_of(record, image.calibration, settings.pixel_size)
        width = in_pixels("--local-background", settings.local_background, scale, 1)
        rings = intensities(Rings(regions, things, max(width, 1)), read, len(chosen))
        found = [own.less(ring.statistics()["mean"]) for own, ring in zip(found, rings)]
    return {Band(n, names[n - 1] if names else None): each for n, each in zip(chosen, found)}


@dataclass(frozen=True)
class PlaneMeasurer:
    """Measures a plane of labels. `shapes` and `bands` are as in `inventories`."""

    header: Header
    settings: RegionSettings
    shapes: bool
    bands: tuple[int, ...] | None

    def __call__(self, record: Record, image: Image | Calibration | None = None) -> MeasuredPlane:
        own = record.calibration
        stated = image.calibration if isinstance(image, Image) else image or own
        scale, regions = scale_of(record, stated, self.settings.pixel_size), regions_of(record)
        columns = measures.sizes(regions, scale) | {"object": regions.objects}
        columns["is_ground"] = self._is_ground(regions) & ("objects" in record.arrays)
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
        things = wanted & ((regions.labels != 0) | (regions.objects > 0) | zero_counts)
        columns["is_thing"] = things
        if self.shapes:
            shapes, along = measures.shapes(regions, scale, columns["area"], wanted)
            columns |= shapes
            widths = along if getattr(self.settings, "size", None) == "local_width" else widths
        height, width = scale.spacing or (1, 1)
        x, y = columns["centroid_x"] / width + 0.5, columns["centroid_y"] / height + 0.5
        columns |= measures.on_map(own if own.transform else stated, x, y)
        bands = {}
        if isinstance(image, Image):
            bands = band_values(record, regions, things, image, self.bands, self.settings)
        time = stated.time if own.time is None else own.time
        linked = regions if has_z(record.plane) else None
        return MeasuredPlane(
            record.key, record.plane, scale, columns, record.notes, time, linked, bands, widths
        )

    def _is_ground(self, regions: Regions) -> np.ndarray:
        """Which pieces of a map of objects only lie between those, and so are no regions.

        Whatever `tmseg objects` passed over is such ground. But in annotations, a crowd that is
        not split into objects is still a region.
        """
        background = background_ids(self.header.classes)
        if not background or any(each["stage"] == "objects" for each in self.header.stages):
            return regions.objects == 0
        return (regions.objects == 0) & np.isin(regions.labels, background)
