"""Things inside things: the parent that holds each region, and a row for each parent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tmseg.core.raster import Window
from tmseg.core.records import Record, Source, unchanged
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.maps.intensities import Intensities
from tmseg.maps.measures import Columns
from tmseg.maps.overlaps import largest, summed
from tmseg.maps.regions import common_pixels
from tmseg.stages.inventory import Inventory, inventories, stacked_bands
from tmseg.stages.inventory_rows import blank_unless, per_region, quotient
from tmseg.stages.plane_measures import Band, band_values, regions_of
from tmseg.stages.run import Run, check_same_size

# Stands for the parent of what lies in none. It sorts last, so a parent wins a tie with it.
_OUTSIDE = 2**31 - 1
_WHERE_AND_WHEN = "centroid_x", "centroid_y", "touches_edge", "frame", "seconds"


class _Plane(NamedTuple):
    """What a worker hands back for one plane."""

    overlaps: np.ndarray  # Rows of a region, a parent's region or -1, and their common pixels.
    # With images: each parent's values inside its regions, and in the rest of it.
    parts: list[dict[Band, Intensities]]


class Family(NamedTuple):
    """One image's or stack's regions, and their parents."""

    children: Inventory
    parents: Inventory
    parent_of: np.ndarray  # For each section of the children: its parent's `body`, or `_OUTSIDE`.
    planes: list[_Plane]

    def with_parents(self) -> Inventory:
        """The children, with each section's parent's number in the column `parent`."""
        table, is_held = self.parents.sections, self.parent_of != _OUTSIDE
        numbers = np.zeros(len(table["body"]) + 1, int)
        numbers[table["body"]] = table["region"]
        column = blank_unless(is_held, numbers[np.where(is_held, self.parent_of, -1)])
        return replace(self.children, sections=self.children.sections | {"parent": column})

    def per_parent(self) -> Columns:
        """A row for each parent, with the count, size and intensities of its regions."""
        own, inner = per_region(self.parents), per_region(self.children)
        bodies, holder = self.parents.sections["body"], self.parent_of[inner["section"]]
        counted = (holder != _OUTSIDE) & self.children.sections["is_thing"][inner["section"]]

        def total(values: np.ndarray) -> np.ndarray:
            by_body = np.bincount(holder[counted], values[counted], len(bodies))
            return by_body[bodies[own["section"]]]

        bulk = "volume" if self.parents.has_bodies else "area"
        columns = {"label": own["label"], "parent": own["region"]}
        columns["count"] = total(np.ones(len(holder))).astype(int)
        columns[bulk] = total(inner[bulk]).astype(float)
        columns |= {f"parent_{bulk}": own[bulk], "fraction": quotient(columns[bulk], own[bulk])}
        columns |= {name: own[name] for name in _WHERE_AND_WHEN if name in own}
        if self.parents.bands:
            inside, rest = (
                per_region(replace(self.parents, bands=stacked_bands(part)))
                for part in zip(*(plane.parts for plane in self.planes))
            )
            for name in (n for n in own if n.startswith(("mean_", "sum_"))):
                columns |= {name: inside[name], f"rest_{name}": rest[name]}
                columns[f"parent_{name}"] = own[name]
                if name.startswith("mean_"):
                    columns[name.replace("mean", "ratio", 1)] = quotient(inside[name], rest[name])
        return columns


def families(
    source: Source,
    found: Sequence[Inventory],
    parents: Source,
    images: Images | None,
    settings: MeasureSettings,
    run: Run,
    bands: tuple[int, ...] | None,
) -> list[Family]:
    """Each of the source's inventories with its parents. With `bands`, also their intensities.

    A region belongs to the parent that holds most of it, unless more of it lies in no parent.
    """
    parents = source.derive(parents.header, _as_parents, parents)
    # The filters choose among the regions. Only a parent that the edge cuts off is left out too.
    unfiltered = replace(settings, keep=(), min_area=0, min_size=0)
    holders = inventories(parents, images, unfiltered, run, bands=bands)
    counted, things = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for inner, outer in zip(found, holders):
        counted |= inner.by_key(inner.sections["kept"] & inner.sections["is_thing"])
        things |= outer.by_key(outer.sections["is_thing"])

    def extras(key: str) -> partial[tuple]:
        image = images.stored(key) if images and bands is not None else None
        return partial(unchanged, (counted[key], things[key], image))

    work = partial(_compared, settings, bands)
    planes = dict(run.by_key(work, source, "parents", parents.fetch, extras))
    return [_family(inner, outer, planes) for inner, outer in zip(found, holders)]


def _as_parents(record: Record, parents: Record) -> Record:
    """Without their own notes, the parents take the regions' plane and pixel size."""
    check_same_size(record, parents, "--within")
    return replace(parents, key=record.key, notes={})


def _compared(
    settings: MeasureSettings,
    bands: tuple[int, ...] | None,
    record: Record,
    parents: Record,
    extras: tuple[np.ndarray, np.ndarray, Image | None],
) -> _Plane:
    """In a worker: how one plane's regions overlap its parents, and the parents' values."""
    (counted, things, image), inner, outer = extras, regions_of(record), regions_of(parents)
    rows = common_pixels(inner, outer)

    def is_in(inside: bool, window: Window) -> np.ndarray:
        return np.r_[False, counted][inner[window]] == inside

    parts = [
        band_values(record, outer, things, image, bands, settings, partial(is_in, inside))
        for inside in (True, False)
        if image
    ]
    return _Plane(rows[rows[:, 0] > 0] - [1, 1, 0], parts)


def _family(children: Inventory, parents: Inventory, by_key: dict[str, _Plane]) -> Family:
    """Pool the planes' overlaps by body, and give each of the children its parent."""
    table, planes = parents.sections, [by_key[key] for key in children.keys]
    inner = children.by_key(children.sections["body"]).values()
    outer = parents.by_key(np.where(table["is_thing"], table["body"], _OUTSIDE)).values()
    rows = []
    for own, other, plane in zip(inner, outer, planes):
        region, parent, pixels = plane.overlaps.T
        rows.append(np.c_[own[region], np.r_[other, _OUTSIDE][parent], pixels])
    parent_of = largest(summed(*np.concatenate(rows).T))[:, 1][children.sections["body"]]
    parents = replace(parents, sections=table | {"kept": table["kept"] & table["is_thing"]})
    return Family(children, parents, parent_of, planes)
