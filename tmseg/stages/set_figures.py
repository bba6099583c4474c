"""`measure --per set`: from each image's regions to the samples that the figures are made of."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tmseg.core.columns import SIZES
from tmseg.core.errors import DataError, SettingError, some, suggestion
from tmseg.core.header import Header
from tmseg.core.planes import frame_of
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.core.units import METRES
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.masks.truth import TruthSet
from tmseg.maps.measures import Columns
from tmseg.maps.overlaps import overlaps
from tmseg.metrics.estimates import by_points
from tmseg.report.distributions import Checks, Distributions, SizeSample, as_columns, interval_cells
from tmseg.stages import checks
from tmseg.stages.inventory import Inventory
from tmseg.stages.inventory_rows import per_region
from tmseg.stages.sampling import only_map

log = logging.getLogger(__name__)

_HECTARE = 1e4  # In square metres.
# A checked image must have truth on at least this share of the area that the model labelled.
_LEAST_DRAWN = 0.5


@dataclass(frozen=True)
class Experiment:
    """By the key of each image or stack, its group and its replicate. Either may be empty."""

    groups: Mapping[str, str] = field(default_factory=dict)
    replicates: Mapping[str, str] = field(default_factory=dict)


def units_of(inventory: Inventory, area_unit: str | None) -> tuple[list[str | None], float]:
    """The name of the unit for each power of length, and what turns areas into `area_unit`."""
    unit = inventory.scale.unit
    names = [None, unit, unit and f"{unit}2", unit and f"{unit}3"]
    if not area_unit:
        return names, 1
    if unit not in METRES:
        raise SettingError(
            f"--area-unit needs the size of {inventory.name}'s pixels, as in --pixel-size 10m"
        )
    names[2] = area_unit
    square_metres = _HECTARE if area_unit == "ha" else METRES[area_unit[:-1]] ** 2
    return names, METRES[unit] ** 2 / square_metres


def distributions(
    found: Sequence[Inventory],
    header: Header,
    settings: MeasureSettings = MeasureSettings(),  # noqa: B008 - frozen
    experiment: Experiment = Experiment(),
    wanted: Callable[[int], bool] = lambda label: True,
    first: Inventory | None = None,
) -> Distributions:
    """Each image's kept regions of the `wanted` labels, in the unit of the `first` image."""
    first = first or found[0]
    bulk = "volume" if first.has_bodies else "area"
    size = settings.size or ("sphere_diameter" if first.has_bodies else "equivalent_diameter")
    units, to_area_unit = units_of(first, settings.area_unit)
    if settings.versus not in (None, *experiment.groups.values()):
        hint = suggestion(str(settings.versus), set(experiment.groups.values()))
        raise SettingError(f"--versus {settings.versus}: there is no such group; {hint}")
    # tmseg's own regions may be numbered anew in each image. Then a label is no class.
    classless = bool(header.stages) and not (header.shared_ids or header.facts.objects)
    samples = []
    for each in found:
        factors = _conversion(each, first) ** np.arange(4.0) * [1, 1, to_area_unit, 1]
        columns = per_region(each)
        sizes, owners, weights = _sizes(each, columns, size, settings.weight)
        labelled = each.sections["area"].sum() * (each.scale.depth or 0 if each.has_bodies else 1)
        weight_power = 1 if size == "local_width" else SIZES.get(settings.weight, 0)
        sample = SizeSample(
            experiment.groups.get(each.name),
            experiment.replicates.get(each.name, each.name),
            len({frame_of(plane) for plane in each.planes}),
            labelled * factors[SIZES[bulk]],
            np.full_like(columns["label"], VOID) if classless else columns["label"],
            columns[bulk] * factors[SIZES[bulk]],
            {name: values for name, values in columns.items() if name.startswith("mean_")},
            sizes * factors[SIZES[size]],
            owners,
            weights * factors[weight_power],
        )
        samples.append(sample)
    names = header.names | {VOID: "all regions"}
    labels = np.unique(np.concatenate([each.labels for each in samples])).tolist()
    return Distributions(samples, list(filter(wanted, labels)), names, size, bulk, units, settings)


def _sizes(
    inventory: Inventory, columns: Columns, size: str, weight: str
) -> tuple[np.ndarray, ...]:
    """The sizes in a distribution, the row in `columns` of each one's region, and their weights."""
    if size == "local_width":
        if weight != "number" or inventory.has_bodies:
            raise SettingError("--size local_width is for lines in a plane, and takes no --weight")
        section, widths, lengths = inventory.widths
        row_of = np.full(len(inventory.sections["label"]), -1)
        row_of[columns["section"]] = range(len(columns["section"]))
        owners = row_of[section.astype(int)]
        return widths[owners >= 0], owners[owners >= 0], lengths[owners >= 0]
    if size not in columns:
        raise SettingError(f"--size {size} needs a stack in Z")
    # A flat region has the volume of the sphere with its diameter, up to a constant factor.
    weights = {"number": np.ones(len(columns[size])), "volume": columns["area"] ** 1.5} | columns
    return columns[size], np.arange(len(columns[size])), weights[weight]


def _conversion(inventory: Inventory, first: Inventory) -> float:
    """The factor that turns its lengths into the unit of the first image's."""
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


@dataclass(frozen=True)
class Correction:
    """A set that was measured, ready to be corrected by the truth of a part of it.

    `take_stock` measures other labels of the same images, just as the set was measured.
    """

    source: Source
    found: Sequence[Inventory]
    plain: Distributions
    experiment: Experiment
    take_stock: Callable[[Source], list[Inventory]]

    def by(self, truth: TruthSet | Path, window_file: Path | None) -> tuple[Columns, Distributions]:
        """The corrected table, and the set with its checks. Points give no checks of sizes."""
        source = self.source
        if isinstance(truth, Path):
            labels = np.unique(self.found[0].sections["label"]).tolist()
            names = {label: str(label) for label in labels} | source.header.names
            points = checks.read_points(truth, only_map(source), names)
            return self._by_points(points, source.header), self.plain
        true, parts = checks.true_labels(source, truth), None
        if window_file or len(source.keys) == 1:
            both = only_map(source), only_map(true)
            listed = window_file and checks.read_windows(window_file, both[0])
            parts = listed or checks.drawn_parts(*both)
        if isinstance(parts, np.ndarray):
            return self._by_points(parts, true.header), self.plain
        if parts:
            checked = self._by_windows(checks.in_windows(*both, parts), true.header)
        else:
            checked = self._by_images(checks.without_taught(true, self.found))
        return checked.summary(), checked

    def _by_images(self, true: Source) -> Distributions:
        checked, stocks = true.stacks(), self.take_stock(true)
        found = [s for s, each in zip(self.plain.samples, self.found) if each.name in checked]
        samples = self._samples(stocks, true.header)
        pairs = zip(checked, samples, found)
        if part := [key for key, a, b in pairs if a.labelled < _LEAST_DRAWN * b.labelled]:
            raise DataError(
                f"the truth of {some(part)} is mostly void; a check must be drawn on the whole "
                "image. If void stands for the background, give --truth-void none"
            )
        counts = Counter(each.group for each in found)
        if few := [str(group or "the set") for group in self.plain.groups if counts[group] < 2]:
            log.warning(
                "a figure needs one checked image, and an interval two; check more of %s", some(few)
            )
        return self._with(Checks(found, samples), true.header)

    def _by_windows(self, pairs: Sequence[tuple[Record, Record]], header: Header) -> Distributions:
        (whole,), sides = self.plain.samples, []
        for records in zip(*pairs):
            samples = self._samples(self.take_stock(Source.of(header, records)), header)
            shares = (each.labelled / whole.labelled for each in samples)
            sides.append([s._replace(group=whole.group, frames=f) for s, f in zip(samples, shares)])
        tables = [overlaps(one.arrays["labels"], other.arrays["labels"]) for one, other in pairs]
        return self._with(Checks(sides[0], sides[1], [t[t[:, 0] != VOID] for t in tables]), header)

    def _samples(self, stocks: Sequence[Inventory], header: Header) -> Sequence[SizeSample]:
        settings = self.plain.settings
        return distributions(stocks, header, settings, self.experiment, first=self.found[0]).samples

    def _with(self, checked: Checks, header: Header) -> Distributions:
        """A class that the model never found gets a row too, but not the ground between objects."""
        true = set(np.concatenate([each.labels for each in checked.true]).tolist())
        labels = {*self.plain.labels, *true}
        labels -= set(background_ids(header.classes)) - true.intersection(self.plain.labels)
        names = {**self.plain.names, **header.names}
        return replace(self.plain, labels=sorted(labels), names=names, checks=checked)

    def _by_points(self, pairs: np.ndarray, header: Header) -> Columns:
        """`pairs` has rows of a found label, a true label and the number of such points."""
        settings, sections = self.plain.settings, self.found[0].sections
        if replace(settings, keep=()).filters or self.experiment.groups:
            raise SettingError("points check areas, not regions: leave out the filters and groups")
        if not len(pairs):
            raise DataError("no checked point lies on the labelled part of the map")
        labels = np.union1d(sections["label"], pairs[:, 1])
        areas = np.bincount(labels.searchsorted(sections["label"]), sections["area"], len(labels))
        points, shares = np.zeros((len(labels), len(labels))), areas / areas.sum()
        points[tuple(labels.searchsorted(pairs[:, :2].T))] = pairs[:, 2]
        names = {label: header.names.get(label, str(label)) for label in labels.tolist()}
        if few := some(names[label] for label in labels[(points.sum(axis=1) < 2) & (areas > 0)]):
            log.warning("under two points are mapped as %s, which widens every interval", few)
        kept, whole = ids_named(settings.keep, header.classes, "--keep"), self.plain.samples[0]
        rows = []
        for (label, name), share, figures in zip(names.items(), shares, by_points(points, shares)):
            row = {"label": label, "name": name, "area_unit": self.plain.units[2]}
            cells: dict[str, float] = {}
            for figure, estimate in figures.items():
                cells |= interval_cells(figure, estimate)
            cells["area_fraction_plain"] = share
            for end in "", "_low", "_high", "_plain":
                row[f"area{end}"] = cells[f"area_fraction{end}"] * whole.labelled
            # The error falls with the square root of the number of points.
            row |= cells | {"checked": int(points.sum()), "more_to_halve": 3 * int(points.sum())}
            rows += [row] * (label in kept or not kept)
        return as_columns(rows)
