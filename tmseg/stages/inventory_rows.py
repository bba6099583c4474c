"""One image's or stack's rows in the tables of `measure`."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from tmseg.maps.intensities import Intensities
from tmseg.maps.measures import Columns
from tmseg.stages.inventory import Band, Inventory, frame_of


def per_class(inventory: Inventory, classes: Collection[int], only: bool) -> Columns:
    """A row for each plane and each of the `classes`; unless `only`, for its other labels too.

    The ground between objects has an area, but no regions.
    """
    table, planes = inventory.sections, np.arange(len(inventory.keys))
    codes = table["plane"] << 32 | table["label"]
    wanted = np.isin(table["label"], list(classes)) if only else np.ones(len(codes), bool)
    rows = np.union1d(codes[wanted], planes[:, None] << 32 | np.array(list(classes), int))
    counted = wanted & (table["kept"] | (table["region"] == 0))
    row_of, plane = np.where(counted, rows.searchsorted(codes), -1), rows >> 32

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(row_of + 1, values, len(rows) + 1)[1:].astype(values.dtype)

    pixels, area, length = total(table["pixels"]), total(table["area"]), total(table["length"])
    labelled = np.bincount(table["plane"], table["area"], len(planes))[plane]
    columns = {"label": rows & 0xFFFFFFFF, "pixels": pixels, "fraction": _ratio(area, labelled, 0)}
    columns |= {"regions": total(table["kept"].astype(int)), "area": area, "length": length}
    columns |= {"width": _ratio(area, length)} | _places(inventory, plane)
    if inventory.has_bodies:
        columns["volume"] = area * (inventory.scale.depth or np.nan)
    return columns | _intensities(inventory.bands, row_of, len(rows))


def per_region(inventory: Inventory, as_bodies: bool = True) -> Columns:
    """A row for each section, or for each body with the shape of its largest section."""
    table, as_bodies = inventory.sections, as_bodies and inventory.has_bodies
    rows = np.flatnonzero(table["kept"])
    if as_bodies:
        rows = rows[np.argsort(-table["area"][rows], kind="stable")]
        rows = rows[np.unique(table["body"][rows], return_index=True)[1]]
    frames = np.array([frame_of(each) for each in inventory.planes])
    first = frames[table["plane"]] if as_bodies else table["plane"]
    rows = rows[np.lexsort([each[rows] for each in (table["region"], table["label"], first)])]
    columns = {n: values[rows] for n, values in table.items() if n not in ("plane", "body", "kept")}
    columns |= _places(inventory, table["plane"][rows])
    owner = table["body"] if as_bodies else np.arange(len(first))
    row_of = np.full(len(owner), -1)
    row_of[owner[rows]] = range(len(rows))
    if as_bodies:
        columns["largest_plane"] = columns.pop("plane")
        columns |= _bodies(inventory, row_of[owner], len(rows))
    return columns | _intensities(inventory.bands, row_of[owner], len(rows))


def _bodies(inventory: Inventory, row_of: np.ndarray, count: int) -> Columns:
    """The columns that are of the whole body. `row_of` each section is -1 if it has no row."""
    table = {name: values[row_of >= 0] for name, values in inventory.sections.items()}
    row_of, depth = row_of[row_of >= 0], inventory.scale.depth or np.nan

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(row_of, values, count)

    def least(values: np.ndarray) -> np.ndarray:
        result = np.full(count, np.inf)
        np.minimum.at(result, row_of, values)
        return result

    visits = np.unique(row_of << 32 | table["plane"])
    heights = np.array([each.index[-1] for each in inventory.planes if each])
    table["centroid_z"], pixels = heights[table["plane"]] * depth, total(table["pixels"])
    columns = {"pixels": pixels.astype(int), "planes": np.bincount(visits >> 32, minlength=count)}
    columns["volume"] = total(table["area"]) * depth
    columns["sphere_diameter"] = np.cbrt(6 / np.pi * columns["volume"])
    columns["touches_edge"] = (total(table["touches_edge"]) > 0).astype(int)
    for name in table.keys() & {"centroid_x", "centroid_y", "centroid_z", "map_x", "map_y"}:
        columns[name] = total(table[name] * table["pixels"]) / pixels
    for start, side in ("box_x", "box_width"), ("box_y", "box_height"):
        columns[start] = least(table[start])
        columns[side] = -least(-table[start] - table[side]) - columns[start]
    return columns


def _places(inventory: Inventory, rows: np.ndarray) -> Columns:
    """Where the planes at these places lie in their stack, counted from 1."""
    planes, columns = [each for each in inventory.planes if each], {}
    if planes:
        columns["plane"] = np.array([each.index[-1] + 1 for each in planes])[rows]
    if planes and "T" in planes[0].axes:
        columns["frame"] = np.array([frame_of(each) + 1 for each in planes])[rows]
        if inventory.scale.interval:
            columns["seconds"] = (columns["frame"] - 1.0) * inventory.scale.interval
    return columns


def _ratio(above: np.ndarray, below: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(above, below, np.full(len(above), float(otherwise)), where=below != 0)


def _intensities(bands: Mapping[Band, Intensities], row_of: np.ndarray, count: int) -> Columns:
    found = {band: each.pooled(row_of, count).statistics() for band, each in bands.items()}
    if not found:
        return {}
    columns = {"mean_intensity": np.mean([each["mean"] for each in found.values()], axis=0)}
    if len(found) > 1:
        columns |= {f"mean_band_{band.number}": each["mean"] for band, each in found.items()}
    # A name serves only if no other column could have it.
    uses = Counter(["intensity", *(n for b in found for n in (b.name, f"band_{b.number}"))])
    for band, each in found.items():
        unnamed = f"band_{band.number}" if len(found) > 1 else "intensity"
        name = band.name if band.name and uses[band.name] == 1 else unnamed
        columns |= {f"{statistic}_{name}": values for statistic, values in each.items()}
    return columns
