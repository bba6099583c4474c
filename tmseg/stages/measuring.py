"""`measure`: tables of each image's classes, of its regions, or of the whole set."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.core.calibration import METRES
from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import Header
from tmseg.core.records import VOID, Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.class_choice import ids_named
from tmseg.io.images.sources import Images
from tmseg.maps.intensities import Intensities
from tmseg.maps.measures import Columns
from tmseg.maps.regions import WIDEST_ACROSS_WINDOWS
from tmseg.report.distributions import POWERS, Distributions, Sample
from tmseg.stages.inventory import PIXELS, Band, Inventory, frame_of, inventories
from tmseg.stages.run import Run

log = logging.getLogger(__name__)

# The columns' order. Mean intensities come between these two, and other intensities last.
_FIRST = """image label name region pixels fraction regions area centroid_x centroid_y box_x box_y
    box_width box_height perimeter equivalent_diameter touches_edge""".split()  # noqa: SIM905
_THEN = """unit feret_max feret_min length width orientation solidity circularity outline_length
    major_axis minor_axis plane frame seconds volume sphere_diameter centroid_z planes
    largest_plane map_x map_y group""".split()  # noqa: SIM905
_SIZES_FROM_SHAPES = "feret_max", "feret_min", "length", "width"
_DIGITS = 10
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Table:
    """Parts that follow one another. A part may lack some of the columns."""

    heading: list[str]
    parts: list[Columns]

    def rows(self) -> Iterator[Sequence[Any]]:
        """What is not known is None."""
        for part in self.parts:
            for start in range(0, count := len(part["label"]), _ROWS_AT_ONCE):
                rows, blank = slice(start, start + _ROWS_AT_ONCE), [None] * count
                yield from zip(
                    *(_cells(part[n][rows]) if n in part else blank for n in self.heading)
                )


def _cells(column: np.ndarray) -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    known = np.isfinite(column)
    size = np.abs(column, where=known & (column != 0), out=np.ones(len(column)))
    # Whole digits are never rounded away, since a sum of intensities is exact.
    factor = 10 ** np.clip(_DIGITS - 1 - np.floor(np.log10(size)), 0, 300)
    return np.where(known, np.rint(column * factor) / factor, np.array(None)).tolist()


def measure(
    source: Source,
    images: Images | None,
    settings: MeasureSettings,
    run: Run,
    bands: tuple[int, ...] | None = None,
    groups: Mapping[str, str] | None = None,
    plotted: bool = False,
) -> tuple[Table, Distributions | None]:
    """The table, and the distributions if it is of the set or they are to be `plotted`.

    Intensities are of the `bands`, or else of all. `groups` has the group of each image or stack.
    """
    header, of_set = source.header, settings.per == "set"
    shapes = not of_set or settings.size in _SIZES_FROM_SHAPES
    found = inventories(source, images, settings, run, shapes, bands or ())
    _explain_blanks(found)
    spread = distributions(found, header, settings.size, groups) if of_set or plotted else None
    if spread and of_set:
        return set_table(spread), spread
    if settings.per == "image":
        classes = _classes_everywhere(found, header, settings)
        parts = [_per_class(each, classes, settings) for each in found]
    else:
        parts = [_per_region(each, settings.per == "region") for each in found]
    names = {each.id: each.name for each in header.classes or ()}
    for each, part in zip(found, parts):
        texts = {"image": each.name, "unit": each.scale.unit or None}
        texts |= {"group": groups[each.name]} if groups else {}
        part |= {n: np.full(len(part["label"]), text, object) for n, text in texts.items()}
        part["name"] = np.array([names.get(n, str(n)) for n in part["label"].tolist()], object)
    present = dict.fromkeys(name for part in parts for name in part)
    in_pixels = not settings.pixel_size and all(each.scale.unit == PIXELS for each in found)
    if settings.per == "image" and in_pixels:
        del present["area"]
    means = [n for n in present if n == "mean_intensity" or n.startswith("mean_band_")]
    heading = dict.fromkeys(n for n in (*_FIRST, *means, *_THEN, *present) if n in present)
    return Table(list(heading), parts), spread


def set_table(found: Distributions) -> Table:
    summary = found.summary()
    return Table(list(summary), [summary])


def _explain_blanks(found: Sequence[Inventory]) -> None:
    if flat := [each.name for each in found if each.has_bodies and not each.scale.depth]:
        log.warning(
            "no volumes for %s: the step in Z is not known; give it as --pixel-size 0.2x0.2x1um",
            some(flat),
        )
    tables = (each.sections for each in found if "length" in each.sections)
    if wide := sum(np.isnan(table["length"][table["kept"]]).sum() for table in tables):
        log.info(
            "%d regions have no length or width: they cross windows and are over %d pixels wide",
            wide,
            WIDEST_ACROSS_WINDOWS,
        )


def _classes_everywhere(
    found: Sequence[Inventory], header: Header, settings: MeasureSettings
) -> Collection[int]:
    """A class that an image lacks has an area there too, and a mean over images needs it."""
    if kept := ids_named(settings.keep, header.classes, "--keep"):
        return kept
    if not header.shared_ids:
        return ()
    present = (np.unique(each.sections["label"]).tolist() for each in found)
    return {each.id for each in header.classes or ()}.union(*present)


def _per_class(
    inventory: Inventory, classes: Collection[int], settings: MeasureSettings
) -> Columns:
    """A row for each plane and label. The ground between objects has an area, but no regions."""
    table, planes = inventory.sections, np.arange(len(inventory.keys))
    codes = table["plane"] << 32 | table["label"]
    wanted = np.isin(table["label"], list(classes)) if settings.keep else np.ones(len(codes), bool)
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


def _per_region(inventory: Inventory, as_bodies: bool = True) -> Columns:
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


def distributions(
    found: Sequence[Inventory],
    header: Header,
    size: str | None = None,
    groups: Mapping[str, str] | None = None,
    wanted: Callable[[int], bool] = lambda label: True,
) -> Distributions:
    """Each image's kept regions of the `wanted` labels, in the first image's unit."""
    first = found[0]
    bulk = "volume" if first.has_bodies else "area"
    size = size or ("sphere_diameter" if first.has_bodies else "equivalent_diameter")
    # tmseg's own regions may be numbered anew in each image. Then a label is no class.
    classless = bool(header.stages) and not (header.shared_ids or header.facts.objects)
    samples = []
    for each in found:
        factor, columns = _conversion(each, first), _per_region(each)
        if size not in columns:
            raise SettingError(f"--size {size} needs a stack in Z")
        labelled = each.sections["area"].sum() * (each.scale.depth or 0 if each.has_bodies else 1)
        samples.append(
            Sample(
                groups[each.name] if groups else None,
                len({frame_of(plane) for plane in each.planes}),
                labelled * factor ** POWERS[bulk],
                np.full_like(columns["label"], VOID) if classless else columns["label"],
                columns[size] * factor ** POWERS.get(size, 1),
                columns[bulk] * factor ** POWERS[bulk],
                {name: values for name, values in columns.items() if name.startswith("mean_")},
            )
        )
    names = {each.id: each.name for each in header.classes or ()} | {VOID: "all regions"}
    labels = np.unique(np.concatenate([each.labels for each in samples])).tolist()
    return Distributions(
        samples, list(filter(wanted, labels)), names, size, bulk, first.scale.unit or ""
    )


def _conversion(inventory: Inventory, first: Inventory) -> float:
    """What turns its lengths into the unit of the first image's."""
    own, common = inventory.scale.unit or "", first.scale.unit or ""
    if inventory.has_bodies != first.has_bodies:
        raise DataError(f"only one of {first.name} and {inventory.name} is a stack in Z")
    if inventory.has_bodies and not inventory.scale.depth:
        raise DataError(
            f"{inventory.name}: the step in Z is not known; give it as --pixel-size 0.2x0.2x1um"
        )
    if own == common:
        return 1
    if not {own, common} <= METRES.keys():
        raise DataError(
            f"{first.name} is measured in '{common}' and {inventory.name} in '{own}', so their "
            "sizes cannot be pooled; give --pixel-size, or measure them apart"
        )
    return METRES[own] / METRES[common]
