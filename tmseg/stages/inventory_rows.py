"""One image's or stack's rows in the tables of `measure`."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from tmseg.core.planes import frame_of
from tmseg.maps.intensities import Intensities
from tmseg.maps.measures import Columns
from tmseg.stages.inventory import Inventory
from tmseg.stages.plane_measures import Band

log = logging.getLogger(__name__)

# The columns of an inventory's sections that no table of regions shows as they are.
_INTERNAL = "plane", "body", "kept", "is_thing", "mother", "surface_area"
# A step of so many diameters is a leap. True tracks have the odd one, where objects are crowded.
_LEAP, _MOST_LEAPS = 3, 0.02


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
    columns = {"label": rows & 0xFFFFFFFF, "pixels": pixels, "area": area, "length": length}
    columns |= {"fraction": quotient(area, labelled, 0), "width": quotient(area, length)}
    columns |= {"regions": total(table["kept"].astype(int))} | _places(inventory, plane)
    columns["max_width"] = np.full(len(rows), np.nan)
    np.fmax.at(columns["max_width"], row_of[counted], table["max_width"][counted])
    if inventory.has_bodies:
        columns["volume"] = area * (inventory.scale.depth or np.nan)
    return columns | _intensities(inventory.bands, row_of, len(rows))


def per_region(inventory: Inventory, as_bodies: bool = True) -> Columns:
    """A row for each section, or for each body with the shape of its largest section.

    The column `section` has the place of that section in the inventory.
    """
    table, as_bodies = inventory.sections, as_bodies and inventory.has_bodies
    rows = np.flatnonzero(table["kept"])
    if as_bodies:
        rows = rows[np.argsort(-table["area"][rows], kind="stable")]
        rows = rows[np.unique(table["body"][rows], return_index=True)[1]]
    frames = np.array([frame_of(each) for each in inventory.planes])
    first = frames[table["plane"]] if as_bodies else table["plane"]
    rows = rows[np.lexsort([each[rows] for each in (table["region"], table["label"], first)])]
    columns = {n: values[rows] for n, values in table.items() if n not in _INTERNAL}
    columns |= _places(inventory, table["plane"][rows]) | {"section": rows}
    owner = table["body"] if as_bodies else np.arange(len(first))
    row_of = np.full(len(owner), -1)
    row_of[owner[rows]] = range(len(rows))
    if as_bodies:
        columns["largest_plane"] = columns.pop("plane")
        columns |= _bodies(inventory, row_of[owner], len(rows))
    return columns | _intensities(inventory.bands, row_of[owner], len(rows))


def per_track(inventory: Inventory) -> Columns:
    """A row for each object of a series in T. Its path joins its centroids by straight steps."""
    seen = per_region(inventory)
    order = np.lexsort((seen["frame"], seen["region"]))
    seen = {name: values[order] for name, values in seen.items()}
    numbers, first, track, frames = np.unique(seen["region"], True, True, True)
    places = np.array([seen[f"centroid_{a}"] for a in "xyz" if f"centroid_{a}" in seen])
    last = first + frames - 1
    steps = np.linalg.norm(np.diff(places), axis=0) * (np.diff(track) == 0)
    if _share_of_swaps(seen, places.T, steps) > _MOST_LEAPS:
        log.warning(
            "%s: numbers leap from one object to another, so these may be no tracks. If each frame "
            "is numbered afresh, link them first with tmseg objects --no-split",
            inventory.name,
        )
    path = np.bincount(track[1:], steps, len(numbers)).astype(float)
    mothers = np.zeros(inventory.sections["region"].max(initial=0) + 1, int)
    np.maximum.at(mothers, inventory.sections["region"], inventory.sections["mother"])
    clock, tick = (seen["seconds"], "s") if "seconds" in seen else (seen["frame"], "frame")
    duration, unit = clock[last] - clock[first], inventory.scale.unit
    columns = {"label": seen["label"][first], "region": numbers}
    columns |= {"first_frame": seen["frame"][first], "last_frame": seen["frame"][last]}
    columns |= {"frames": frames, "duration": duration}
    columns |= {"mother": blank_unless(mothers[numbers] > 0, mothers[numbers]), "path_length": path}
    columns["displacement"] = np.linalg.norm(places[:, last] - places[:, first], axis=0)
    columns["speed"] = quotient(path, duration)
    return columns | {"speed_unit": np.full(len(path), unit and f"{unit}/{tick}", object)}


def _share_of_swaps(seen: Columns, places: np.ndarray, steps: np.ndarray) -> float:
    """The share of steps in which a number leaps away, and another stands where it was."""
    from scipy.spatial import KDTree

    frames, diameters, swaps = seen["frame"], seen["equivalent_diameter"], 0
    leaps = np.flatnonzero(steps > _LEAP * diameters[:-1])
    for frame in np.unique(frames[leaps + 1]):
        starts = leaps[frames[leaps + 1] == frame]
        distances = KDTree(places[frames == frame]).query(places[starts])[0]
        swaps += int(np.sum(distances < diameters[starts]))
    return swaps / max(int(np.sum(np.diff(seen["region"]) == 0)), 1)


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
    surfaces = total(table["surface_area"]) if "surface_area" in table else np.full(count, np.nan)
    columns["surface_area"] = surfaces
    columns["sphericity"] = np.minimum(np.pi * columns["sphere_diameter"] ** 2 / surfaces, 1)
    offsets = np.array([table[f"centroid_{a}"] - columns[f"centroid_{a}"][row_of] for a in "xyz"])
    spread, shares = np.zeros((count, 3, 3)), table["pixels"] / pixels[row_of]
    np.add.at(spread, row_of, _moments(table, offsets) * shares[:, None, None])
    # A solid ellipsoid's variance along an axis is a twentieth of that axis squared.
    axes = np.sqrt(20 * np.linalg.eigvalsh(np.nan_to_num(spread)).clip(0))
    axes = axes if inventory.scale.depth else axes * np.nan
    return columns | dict(zip(("shortest_axis", "middle_axis", "longest_axis"), axes.T))


def _moments(table: Columns, offsets: np.ndarray) -> np.ndarray:
    """Each section's (3, 3) second moments about a point from which it lies at its `offsets`."""
    turn = np.radians(table["orientation"])
    cos, sin = np.cos(turn), np.sin(turn)
    major = np.array([cos, -sin, 0 * turn]) * table["major_axis"] / 4
    minor = np.array([sin, cos, 0 * turn]) * table["minor_axis"] / 4
    return np.einsum("kin,kjn->nij", *[np.array([major, minor, offsets])] * 2)


def _places(inventory: Inventory, rows: np.ndarray) -> Columns:
    """Where the planes at these places lie in their stack, counted from 1."""
    planes, columns = [each for each in inventory.planes if each], {}
    if planes:
        columns["plane"] = np.array([each.index[-1] + 1 for each in planes])[rows]
    if inventory.is_series:
        columns["frame"] = np.array([frame_of(each) + 1 for each in planes])[rows]
        if np.isfinite(inventory.seconds).all():
            columns["seconds"] = inventory.seconds[rows]
    return columns


def quotient(above: np.ndarray, below: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    """`above` / `below`, or `otherwise` where that is a division by 0."""
    return np.divide(above, below, np.full(len(above), float(otherwise)), where=below != 0)


def blank_unless(known: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A column of whole numbers, with None where they are not `known`."""
    return np.where(known, numbers, np.array(None))


def _intensities(bands: Mapping[Band, Intensities], row_of: np.ndarray, count: int) -> Columns:
    """The columns of intensities of `count` rows. `row_of` each section is -1 if it has no row."""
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
