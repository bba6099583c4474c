"""The table of `measure --per set`: counts and size distributions, with their 95% intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.columns import SIZES
from tmseg.core.records import VOID
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.metrics import estimates
from tmseg.metrics.estimates import Corrected, Estimate, mean, percentile, ratio

Row = dict[str, Any]
_UNKNOWN = Corrected(Estimate(np.nan), Estimate(np.nan))
# The figures that add something up over an image.
_AMOUNTS = {"count_per_image", "count_per_area", "count_per_volume", "total_per_image"}
_AMOUNTS |= {"area_fraction", "volume_fraction"}


class SizeSample(NamedTuple):
    """The regions of one image, stack or window."""

    group: str | None
    replicate: str  # Samples of one replicate are not independent. By default each is its own.
    frames: float  # The images that it counts for: a series' time points, or a window's share.
    labelled: float  # The area or volume that was looked at.
    # A value for each region. Its bulk is its area, or a body's volume.
    labels: np.ndarray
    bulks: np.ndarray
    intensities: Mapping[str, np.ndarray]
    # The sizes: one for each region, or many along its line. `owners` gives the region of each.
    sizes: np.ndarray
    owners: np.ndarray
    weights: np.ndarray

    def only(self, label: int) -> "SizeSample":
        """With the regions of one label alone."""
        own = self.labels == label
        intensities = {name: values[own] for name, values in self.intensities.items()}
        regions = self.labels[own], self.bulks[own], intensities
        sizes = (each[own[self.owners]] for each in (self.sizes, self.owners, self.weights))
        return SizeSample(*self[:4], *regions, *sizes)


class Checks(NamedTuple):
    """The images or windows that a person checked: as the model has them, and as they are."""

    found: Sequence[SizeSample]
    true: Sequence[SizeSample]
    # Only for windows: each one's rows of a found label, a true label and their common pixels.
    overlaps: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class Distributions:
    """A set's samples, and the figures that follow from them.

    `size` names the measure in the samples' `sizes`, and `bulk` is "area" or "volume". `units` has
    the name of the unit for each power of length, from 0 to 3.
    """

    samples: Sequence[SizeSample]
    labels: Sequence[int]
    names: Mapping[int, str]
    size: str
    bulk: str
    units: Sequence[str | None]
    settings: MeasureSettings
    checks: Checks | None = None

    @property
    def unit(self) -> str:
        """The unit of length."""
        return self.units[1] or ""

    @property
    def weight(self) -> str:
        """What a size counts for in the distribution: its number, area, volume or length."""
        return "length" if self.size == "local_width" else self.settings.weight

    @property
    def groups(self) -> list[str | None]:
        """In the order of their first images. With no groups, there is the one group None."""
        return list(dict.fromkeys(each.group for each in self.samples))

    def name(self, label: int) -> str:
        """The name of a label's class."""
        return self.names.get(label, str(label))

    def by_class(self) -> Iterator[tuple[int, str | None, list[SizeSample]]]:
        """Each label and group, and that group's images with only that label's regions."""
        for label in self.labels:
            for group in self.groups:
                yield label, group, _chosen(self.samples, label, group)

    def pooled_sizes(self, samples: Sequence[SizeSample]) -> tuple[np.ndarray, np.ndarray | None]:
        """All the samples' sizes, and their weights unless each counts once."""
        weights = None if self.weight == "number" else np.concatenate([s.weights for s in samples])
        return np.concatenate([each.sizes for each in samples]), weights

    def figures(
        self, samples: Sequence[SizeSample], by_replicate: bool = True
    ) -> dict[str, Estimate]:
        """The samples' plain figures by name. A unit is a replicate, or else each sample."""
        unit = np.arange(len(samples))
        if by_replicate:
            unit = np.unique([each.replicate for each in samples], return_inverse=True)[1]
        own = [(len(s.labels), s.labelled, s.frames, s.bulks.sum(), s.sizes.sum()) for s in samples]
        counts, labelled, frames, bulks, summed = (np.bincount(unit, each) for each in zip(*own))
        sizes, weights = self.pooled_sizes(samples)
        whence = unit.repeat([len(each.sizes) for each in samples]), len(counts)
        found = {
            "count_per_image": ratio(counts, frames),
            f"count_per_{self.bulk}": ratio(counts, labelled),
            f"{self.bulk}_fraction": ratio(bulks, labelled),
            "mean": mean(sizes, *whence, weights),
        }
        for percent in self.settings.percentiles:
            found[f"d{percent:g}"] = percentile(sizes, *whence, percent, weights)
        if self.size != "local_width":
            found["total_per_image"] = ratio(summed, frames)
        whence = unit.repeat([len(each.labels) for each in samples]), len(counts)
        for name in dict.fromkeys(name for each in self.samples for name in each.intensities):
            values = [each.intensities.get(name, np.nan * each.bulks) for each in samples]
            found[name] = mean(np.concatenate(values), *whence)
        return found

    def summary(self) -> dict[str, np.ndarray]:
        """The columns of `--per set`."""
        rows = [row for label in self.labels or [0] for row in self.rows(label)]
        # With no region at all, one row is made only to learn the heading.
        return as_columns(rows, len(rows) if self.labels else 0)

    def rows(self, label: int) -> list[Row]:
        """A label's row for each group."""
        made = {group: self._row(label, group) for group in self.groups}
        if (control := self.settings.versus) is not None:
            for group, (row, figures) in made.items():
                for name, own in figures.items():
                    apart = estimates.difference(own, made[control][1][name])
                    apart = _UNKNOWN.measured if group == control else apart
                    row |= interval_cells(f"{name}_difference", apart)
        return [row for row, _ in made.values()]

    def _row(self, label: int, group: str | None) -> tuple[Row, dict[str, Estimate]]:
        """The row, and its figures as they hold for the specimen, by which groups are compared."""
        samples = _chosen(self.samples, label, group)
        plain = self.figures(samples)
        row: Row = {} if group is None else {"group": group}
        row |= {"label": None if label == VOID else label, "name": self.name(label)}
        row |= {"images": len(samples), "count": sum(len(each.labels) for each in samples)}
        row |= {"size": self.size, "unit": self.units[1]}
        last: Row = {self.bulk: float(sum(each.bulks.sum() for each in samples))}
        last[f"{self.bulk}_unit"] = self.units[SIZES[self.bulk]]
        last["size_unit"] = self.units[SIZES[self.size]]
        last |= {"weight": self.weight, "replicates": len({each.replicate for each in samples})}
        if not self.checks:
            for name, each in plain.items():
                row |= interval_cells(name, each)
            return row | last, plain
        better, more = self._corrected(self.checks, label, group, samples, plain)
        for name, (measured, specimen) in better.items():
            row |= interval_cells(name, measured) | {f"{name}_plain": float(plain[name].value)}
            row |= interval_cells(name, specimen, "_specimen") | {name: row[name]}
        row |= last
        # The totals are two of the figures again, on another scale.
        extents = self._extents(samples).items()
        for name, (figure, extent) in zip(("count", self.bulk), extents):
            row[f"{name}_plain"] = row[name]
            row |= {name + end: row[figure + end] * extent for end in ("", "_low", "_high")}
        return row | more, {name: each.specimen for name, each in better.items()}

    def _extents(self, samples: Sequence[SizeSample]) -> dict[str, float]:
        """What the count and the bulk of these samples are divided by, under each figure's name."""
        frames, labelled = sum(s.frames for s in samples), sum(s.labelled for s in samples)
        return {"count_per_image": frames, f"{self.bulk}_fraction": labelled}

    def _corrected(
        self,
        checks: Checks,
        label: int,
        group: str | None,
        samples: Sequence[SizeSample],
        plain: Mapping[str, Estimate],
    ) -> tuple[dict[str, Corrected], Row]:
        """A group's figures corrected by its own checks, and the cells about those checks."""
        found, true = (_chosen(each, label, group) for each in checks[:2])
        if not true:
            return dict.fromkeys(plain, _UNKNOWN), {"checked": 0, "more_to_halve": None}
        share, in_windows = len(true) / len(samples), bool(checks.overlaps)
        if in_windows:
            share = sum(each.frames for each in true)
        of_true, of_found = self.figures(true, False), self.figures(found, False)
        better = {}
        for name, whole in plain.items():
            # A window's edge cuts regions, which spoils all but their area. It cuts the true and
            # the found ones alike, so the harm cancels if the model's figure is scaled in full.
            in_full = in_windows and name != "area_fraction"
            both = estimates.corrected(of_true[name], of_found[name], whole, share, in_full)
            better[name] = Corrected(*map(estimates.skewed, both)) if name in _AMOUNTS else both
        needed = estimates.more_to_halve(len(true), len(true) / share)
        more: Row = {"checked": len(true), "more_to_halve": needed}
        if in_windows:
            return better, more | _accuracies(checks.overlaps, label)
        # The images hold at least what the checked ones among them do.
        for name, extent in self._extents(samples).items():
            least = of_true[name].value * self._extents(true)[name] / extent
            measured, specimen = better[name]
            value, low = np.maximum(measured[:2], least)
            better[name] = Corrected(measured._replace(value=value, low=low), specimen)
        return better, more


def _chosen(samples: Sequence[SizeSample], label: int, group: str | None) -> list[SizeSample]:
    return [each.only(label) for each in samples if each.group == group]


def _accuracies(overlaps: Sequence[np.ndarray], label: int) -> Row:
    """The share of right pixels among those mapped as the label, those truly so, and all."""

    def pixels(chosen: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        return np.array([rows[chosen(*rows.T[:2]), 2].sum() for rows in overlaps])

    mapped, truly = pixels(lambda found, _: found == label), pixels(lambda _, true: true == label)
    right = pixels(lambda found, true: (found == label) & (true == label))
    agreed, every = pixels(np.equal), np.array([rows[:, 2].sum() for rows in overlaps])
    cells = interval_cells("users_accuracy", ratio(right, mapped))
    cells |= interval_cells("producers_accuracy", ratio(right, truly))
    return cells | interval_cells("overall_accuracy", ratio(agreed, every))


def interval_cells(name: str, estimate: Estimate, kind: str = "") -> Row:
    """The figure and the ends of its interval, kept to the values that such a figure can have."""
    is_signed = name.startswith("mean_") or name.endswith("_difference")  # `mean_` is an intensity.
    is_share = not is_signed and name.endswith(("_fraction", "_accuracy"))
    cells = np.clip(estimate[:3], -np.inf if is_signed else 0, 1 if is_share else np.inf)
    return dict(zip((name, f"{name}{kind}_low", f"{name}{kind}_high"), cells.tolist()))


def as_columns(rows: Sequence[Row], count: int | None = None) -> dict[str, np.ndarray]:
    """The columns of the first `count` rows, or of all."""
    return {name: np.array([row[name] for row in rows[:count]]) for name in rows[0]}
