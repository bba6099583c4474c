"""`measure`: tables of each image's classes, regions, parents or tracks, or of the whole set."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.columns import MEASURES_FIRST, MEASURES_LAST, MEASURES_THEN, SIZES
from tmseg.core.errors import SettingError, some
from tmseg.core.header import Header
from tmseg.core.records import Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.images.sources import Images
from tmseg.io.masks.truth import TruthSet
from tmseg.maps.measures import Columns
from tmseg.maps.regions import WIDEST_ACROSS_WINDOWS
from tmseg.report.distributions import Distributions
from tmseg.stages.inventory import Inventory, inventories
from tmseg.stages.inventory_rows import per_class, per_region, per_track
from tmseg.stages.parents import families
from tmseg.stages.plane_measures import PIXELS
from tmseg.stages.run import Run
from tmseg.stages.set_figures import Correction, Experiment, distributions, units_of

log = logging.getLogger(__name__)

# The sizes that need no outline, skeleton or surface, which take most of the time.
_QUICK_SIZES = {None, "equivalent_diameter", "area", "major_axis", "minor_axis"}
_QUICK_SIZES |= {"volume", "sphere_diameter"}
_DIGITS = 10
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Table:
    """A table in parts that follow one another. A part may lack some of the columns."""

    heading: list[str]
    parts: list[Columns]

    @classmethod
    def of(cls, columns: Columns) -> "Table":
        """A table of one part."""
        return cls(list(columns), [columns])

    def rows(self) -> Iterator[Sequence[Any]]:
        """Each row's cells in the order of the heading, with None for what is not known."""
        for part in self.parts:
            for start in range(0, count := len(part["label"]), _ROWS_AT_ONCE):
                rows, blank = slice(start, start + _ROWS_AT_ONCE), [None] * count
                cells = (_cells(part[n][rows]) if n in part else blank for n in self.heading)
                yield from zip(*cells)


def _cells(column: np.ndarray) -> list[Any]:
    """The values as Python's own, with floats rounded to `_DIGITS` significant digits."""
    if column.dtype.kind != "f":
        return column.tolist()
    known = np.isfinite(column)
    size = np.abs(column, where=known & (column != 0), out=np.ones(len(column)))
    # Whole digits are never rounded away, since a sum of intensities is exact.
    factor = 10 ** np.clip(_DIGITS - 1 - np.floor(np.log10(size)), 0, 300)
    return np.where(known, np.rint(column * factor) / factor, np.array(None)).tolist()


@dataclass(frozen=True)
class Measurement:
    """All that one run of `measure` is given. Intensities are of the `bands`, or else of all."""

    source: Source
    settings: MeasureSettings
    run: Run
    images: Images | None = None
    bands: tuple[int, ...] = ()
    experiment: Experiment = Experiment()  # noqa: RUF009 - frozen
    parents: Source | None = None
    truth: TruthSet | Path | None = None  # A path is that of a table of checked points.
    windows: Path | None = None

    def results(self, plotted: bool = False) -> tuple[Table, Distributions | None]:
        """The table, and the distributions if the table is of the set or they are `plotted`."""
        header, settings = self.source.header, self.settings
        found = self._inventories(self.source)
        _explain_blanks(found, background_ids(header.classes))
        spread = None
        if settings.per == "set" or plotted:
            spread = distributions(found, header, settings, self.experiment)
        if spread and settings.per == "set":
            return self._of_set(found, spread)
        if self.parents:
            images = self.images and self.images.paired_with(self.source)
            bands = self.bands if settings.per == "parent" else None
            linked = families(self.source, found, self.parents, images, settings, self.run, bands)
            if settings.per == "parent":
                parts = [each.per_parent() for each in linked]
                return self._table(found, parts, self.parents.header), spread
            found = [each.with_parents() for each in linked]
        if settings.per == "image":
            classes = _classes_everywhere(found, header, settings)
            parts = [per_class(each, classes, bool(settings.keep)) for each in found]
        elif settings.per == "track":
            if not (header.facts.objects and all(each.is_series for each in found)):
                raise SettingError(
                    "--per track needs objects in a series in T; see --objects and --axes"
                )
            parts = [per_track(each) for each in found]
        else:
            parts = [per_region(each, settings.per == "region") for each in found]
        return self._table(found, parts, header), spread

    def _inventories(self, source: Source) -> list[Inventory]:
        """Those of the labels, or of their truth, or of windows of either."""
        settings, images = self.settings, self.images and self.images.paired_with(self.source)
        if images and source.keys[0] not in self.source.keys:  # They are windows of the one map.
            images = images.renamed(dict.fromkeys(source.keys, self.source.keys[0]))
        shapes = settings.per in ("image", "region", "section") or settings.size not in _QUICK_SIZES
        is_check = source is not self.source
        return inventories(source, images, settings, self.run, shapes, self.bands, is_check)

    def _of_set(
        self, found: Sequence[Inventory], plain: Distributions
    ) -> tuple[Table, Distributions]:
        """The table of the whole set, corrected if there is truth. It says what its interval is."""
        if not self.truth:
            columns, sizes = plain.summary(), plain
            meaning = "the spread between images; it leaves out the model's own error"
            log.info("each interval is %s, which --truth measures", meaning)
        else:
            correction = Correction(self.source, found, plain, self.experiment, self._inventories)
            columns, sizes = correction.by(self.truth, self.windows)
            meaning = "the error of the correction"
            if more := [n for n in columns["more_to_halve"].tolist() if n]:
                each = " in each group" if self.experiment.groups else ""
                log.info("about %d more to check%s would halve the intervals", max(more), each)
        columns["interval"] = np.full(len(columns["label"]), meaning, object)
        return Table.of(columns), sizes

    def _table(self, found: Sequence[Inventory], parts: list[Columns], header: Header) -> Table:
        """The images' rows as one table, with their names, groups and units."""
        settings, names = self.settings, header.names
        in_pixels = not settings.pixel_size and all(each.scale.unit == PIXELS for each in found)
        for each, part in zip(found, parts):
            part.pop("section", None)
            if settings.per == "image" and in_pixels:
                del part["area"]
            units, to_area_unit = units_of(each, settings.area_unit)
            for name in part.keys() & {"area", "parent_area", "surface_area"}:
                part[name] = part[name] * to_area_unit
            texts = {"image": each.name, "unit": units[1]}
            texts |= {f"{n}_unit": units[SIZES[n]] for n in ("area", "volume") if n in part}
            assigned = {"group": self.experiment.groups, "replicate": self.experiment.replicates}
            texts |= {name: by_key[each.name] for name, by_key in assigned.items() if by_key}
            part |= {n: np.full(len(part["label"]), text, object) for n, text in texts.items()}
            part["name"] = np.array([names.get(n, str(n)) for n in part["label"].tolist()], object)
        present = dict.fromkeys(name for part in parts for name in part)
        if not any(np.isfinite(part.get("confidence", ())).any() for part in parts):
            present.pop("confidence", None)
        means = [n for n in present if n == "mean_intensity" or n.startswith("mean_band_")]
        others = [n for n in present if n not in MEASURES_LAST]
        order = *MEASURES_FIRST, *means, *MEASURES_THEN, *others, *MEASURES_LAST
        if settings.per in ("parent", "track"):
            order = *MEASURES_FIRST[:3], *present
        return Table(list(dict.fromkeys(n for n in order if n in present)), parts)


def _explain_blanks(found: Sequence[Inventory], background: Sequence[int]) -> None:
    """Say why volumes or lengths are missing from the table, if any are."""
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
    """The classes that get a row in every image, since a mean over images needs their zeros."""
    if kept := ids_named(settings.keep, header.classes, "--keep"):
        return kept
    if not header.shared_ids:
        return ()
    present = (np.unique(each.sections["label"]).tolist() for each in found)
    return set(header.names).union(*present)
