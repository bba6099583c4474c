"""The regions of each image or stack: measured, numbered, and kept or left out.

`measure` makes its tables from this and `render` its pictures, so the two always agree.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from numbers import Real

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import SettingError
from tmseg.core.planes import Plane, frame_of, has_t, has_z
from tmseg.core.records import Source, unchanged
from tmseg.core.settings.measuring import RegionSettings
from tmseg.io.class_choice import ids_named
from tmseg.io.images.sources import Images
from tmseg.maps.intensities import Intensities
from tmseg.maps.measures import Columns
from tmseg.stages.plane_measures import Band, MeasuredPlane, PlaneMeasurer
from tmseg.stages.region_filters import failed_filters
from tmseg.stages.region_numbers import numbered
from tmseg.stages.run import Fetch, Run

log = logging.getLogger(__name__)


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

    @classmethod
    def of(cls, name: str, planes: list[MeasuredPlane], sections: Columns) -> "Inventory":
        """From an image's measured planes, and the table of their sections."""
        keys, places = [each.key for each in planes], [each.plane for each in planes]
        noted = {each.key: each.notes.get("confidence") for each in planes}
        sure = {key: float(value) for key, value in noted.items() if isinstance(value, Real)}
        scale, seconds = planes[0].scale, np.array([each.time for each in planes], float)
        if np.isnan(seconds).any():
            seconds = np.array(list(map(frame_of, places))) * (scale.interval or np.nan)
        bands = stacked_bands([each.bands for each in planes])
        widths = np.hstack([each.widths for each in planes])
        is_taught = any(each.notes.get("taught") for each in planes)
        return cls(name, keys, places, scale, sections, bands, sure, seconds, widths, is_taught)

    @property
    def has_bodies(self) -> bool:
        """Whether it is a stack in Z."""
        return has_z(self.planes[0])

    @property
    def is_series(self) -> bool:
        """Whether it is a series in T."""
        return has_t(self.planes[0])

    def by_key(self, column: np.ndarray) -> dict[str, np.ndarray]:
        """A column of the sections, cut into each plane's, in the order of its `Regions`."""
        ends = np.searchsorted(self.sections["plane"], range(1, len(self.keys)))
        return dict(zip(self.keys, np.split(column, ends)))


def stacked_bands(planes: Sequence[dict[Band, Intensities]]) -> dict[Band, Intensities]:
    """The planes' intensities, joined in the order of their sections."""
    return {band: Intensities(*np.hstack([each[band] for each in planes])) for band in planes[0]}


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
    work = PlaneMeasurer(source.header, settings, shapes, bands)
    fetches = [_image_fetch(images.paired_with(source), bands is not None)] if images else []
    planes = run.each(work, source, "measure", *fetches)
    found, left_out = [], Counter[str]()
    for name, own in groupby(planes, lambda each: source.file_key(each.key)):
        found.append(each := Inventory.of(name, *numbered(own, shapes)))
        # A body stays or goes whole. One that goes is counted under the first filter that it fails.
        table, axes = each.sections, 3 if each.has_bodies else 2
        stays = np.bincount(table["body"], table["region"]) > 0
        for reason, fails in failed_filters(table, each.scale, axes, settings, kept):
            left_out[reason] += int((stays & fails).sum())
            stays &= ~fails
        table["kept"] = stays[table["body"]]
    if is_check:
        return found
    for label in set(kept) - source.header.names.keys():
        if not any(label in each.sections["label"] for each in found):
            raise SettingError(f"--keep {label}: {source.name} holds no such label")
    if left_out:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        log.info("regions left out: %s", counts)
    return found


def _image_fetch(images: Images, values: bool) -> Fetch:
    read = images.stored if values else lambda key: images.image(key).calibration
    return lambda key: partial(unchanged, read(key))
