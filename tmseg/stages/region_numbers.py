"""Joining the measured planes of an image or stack into one table, and numbering its regions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tmseg.core.planes import frame_of
from tmseg.maps.measures import Columns
from tmseg.maps.regions import joined, overlapping
from tmseg.maps.surfaces import Crossings
from tmseg.stages.plane_measures import MeasuredPlane


def numbered(
    measured: Iterable[MeasuredPlane], surfaces: bool
) -> tuple[list[MeasuredPlane], Columns]:
    """The planes, and their rows in one table with the columns `plane`, `region` and `body`.

    Objects keep their numbers. Other regions of one label that overlap in Z are one body. With
    `surfaces`, each section of a body gets its part of the `surface_area`. The planes' `widths`
    then name rows of this table. Only two planes' regions are in memory at a time.
    """
    planes, pairs, count = list[MeasuredPlane](), [np.zeros((2, 0), int)], 0
    above, crossings, contacts = dict[int, tuple[Any, int]](), None, []
    for each in measured:
        if each.plane and each.regions is not None:
            # The regions of this plane and of the one before it in Z, each with its first row.
            neighbours = [(each.regions, count)]
            if each.plane.index[-1] and each.plane.number in above:
                before, first = above[each.plane.number]
                pairs.append(overlapping(before, each.regions) + np.array([[first], [count]]))
                neighbours.append((before, first))
            above = {each.plane.number + 1: neighbours[0]}
            if surfaces and each.scale.depth:
                voxel = each.scale.depth, *(each.scale.spacing or (1, 1))
                crossings = crossings or Crossings(voxel)
                for other, first in neighbours:
                    rows = crossings.contacts(other, each.regions)
                    contacts.append(rows + np.array([first, count, 0]))
        widths = each.widths + np.array([[count], [0], [0]])
        planes.append(each._replace(regions=None, widths=widths))
        count += len(each.columns["label"])
    table = _one_table(planes, np.concatenate(pairs, axis=1))
    if crossings:
        one, other, hidden = np.concatenate(contacts).T
        inside = table["body"][one.astype(int)] == table["body"][other.astype(int)]
        covered = np.bincount(one.astype(int), hidden * inside, count)
        table["surface_area"] = crossings.areas.sum() * table["pixels"] - covered
    return planes, table


def _one_table(planes: list[MeasuredPlane], links: np.ndarray) -> Columns:
    """`links` are the (2, n) pairs of rows whose regions lie over one another in Z."""
    table = {n: np.concatenate([each.columns[n] for each in planes]) for n in planes[0].columns}
    table["plane"] = np.repeat(range(len(planes)), [len(each.columns["label"]) for each in planes])
    region = table["region"] = table.pop("object")
    loose = (region == 0) & ~table.pop("is_ground")
    links = links[:, loose[links].all(axis=0) & np.equal(*table["label"][links])]
    groups = np.unique(joined(len(region), links)[loose], return_inverse=True)[1]
    region[loose] = region.max(initial=0) + 1 + groups
    frames = np.array([frame_of(each.plane) for each in planes])[table["plane"]]
    table["body"] = np.unique(frames << 32 | region, return_inverse=True)[1]
    for place, plane in enumerate(each.plane for each in planes):
        if plane and "Z" in plane.axes and plane.index[-1] in (0, plane.shape[-1] - 1):
            table["touches_edge"][table["plane"] == place] = 1
    return table
