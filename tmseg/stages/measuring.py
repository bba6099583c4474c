"""`measure`: tables of each image's classes, of its regions, or of the whole set."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.core.calibration import METRES
from tmseg.core.columns import MEASURES_FIRST, MEASURES_LAST, MEASURES_THEN
from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import Header
from tmseg.core.records import VOID, Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.images.sources import Images
from tmseg.maps.measures import Columns
from tmseg.maps.regions import WIDEST_ACROSS_WINDOWS
from tmseg.report.distributions import POWERS, Distributions, Sample
from tmseg.stages.inventory import PIXELS, Inventory, frame_of, inventories
from tmseg.stages.inventory_rows import per_class, per_region
from tmseg.stages.run import Run

log = logging.getLogger(__name__)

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
    _explain_blanks(found, background_ids(header.classes))
    spread = distributions(found, header, settings.size, groups) if of_set or plotted else None
    if spread and of_set:
        return set_table(spread), spread
    if settings.per == "image":
        classes = _classes_everywhere(found, header, settings)
        parts = [per_class(each, classes, bool(settings.keep)) for each in found]
    else:
        parts = [per_region(each, settings.per == "region") for each in found]
    names = {each.id: each.name for each in header.classes or ()}
    for each, part in zip(found, parts):
        texts = {"image": each.name, "unit": each.scale.unit or None}
        texts |= {"group": groups[each.name]} if groups else {}
        part |= {n: np.full(len(part["label"]), text, object) for n, text in texts.items()}
        part["name"] = np.array([names.get(n, str(n)) for n in part["label"].tolist()], object)
    present = dict.fromkeys(name for part in parts for name in part)
    in_pixels = not settings.pixel_size and all(each.scale.unit == PIXELS for each in found)
    if not any(np.isfinite(part.get("confidence", ())).any() for part in parts):
        present.pop("confidence", None)
    if settings.per == "image" and in_pixels:
        del present["area"]
    means = [n for n in present if n == "mean_intensity" or n.startswith("mean_band_")]
    others = [n for n in present if n not in MEASURES_LAST]
    order = *MEASURES_FIRST, *means, *MEASURES_THEN, *others, *MEASURES_LAST
    heading = dict.fromkeys(n for n in order if n in present)
    return Table(list(heading), parts), spread


def set_table(found: Distributions) -> Table:
    summary = found.summary()
    return Table(list(summary), [summary])


def _explain_blanks(found: Sequence[Inventory], background: Sequence[int]) -> None:
    if flat := [each.name for each in found if each.has_bodies and not each.scale.depth]:
        log.warning(
            "no volumes for %s: the step in Z is not known; give it as --pixel-size 0.2x0.2x1um",
            some(flat),
        )
    tables = (each.sections for each in found if "length" in each.sections)
    blank = (np.isnan(t["length"]) & t["kept"] & ~np.isin(t["label"], background) for t in tables)
    if wide := sum(map(np.count_nonzero, blank)):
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
        factor, columns = _conversion(each, first), per_region(each)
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
