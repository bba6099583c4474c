"""The plots of `measure`: each class's size distribution, or one of its figures by group."""

import logging
from collections import Counter, defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from tmseg.core.columns import SIZES
from tmseg.core.errors import SettingError, suggestion
from tmseg.metrics.estimates import sizes_at
from tmseg.report.distributions import Distributions
from tmseg.report.lettering import symbol

log = logging.getLogger(__name__)

MOST_CLASSES = 12
# Sizes that span more than this factor get a logarithmic axis.
_WIDEST_LINEAR = 30
_CURVE_POINTS = 500


# One group's sizes, and their weights unless each counts once.
_Sizes = tuple[np.ndarray, np.ndarray | None]


def _shown(found: Distributions) -> list[int]:
    """The labels to draw: the most numerous of those that have a size, but not the background."""
    counts = Counter[int]()
    for label, _, samples in found.by_class():
        if found.name(label) != "background" or len(found.labels) == 1:
            counts[label] += np.isfinite(found.pooled_sizes(samples)[0]).sum()
    if len(counts := +counts) > MOST_CLASSES:
        log.info(
            "the plot has the %d most numerous of %d classes; see --keep", MOST_CLASSES, len(counts)
        )
    return sorted(label for label, _ in counts.most_common(MOST_CLASSES))


def _with_unit(name: str, unit: str | None) -> str:
    """An axis's title, such as 'area (µm²)'."""
    base, power = (unit[:-1], unit[-1]) if unit and unit[-1] in "23" else (unit, "")
    raised = {"2": "\u00b2", "3": "\u00b3", "": ""}[power]
    return name.replace("_", " ") + (f" ({symbol(base)}{raised})" if base else "")


def group_figure(found: Distributions, name: str) -> Figure:
    """For each class, one figure of `--per set` by group, with its 95% interval.

    Beside each stands a dot for each replicate or image, as the labels have it.
    """
    if name not in (known := found.figures(found.samples)):
        raise SettingError(f"--plot-of {name}: no such figure; {suggestion(name, known)}")
    shown, groups = _shown(found), found.groups
    figure = Figure((2.5 + 1.1 * len(groups), 3.2 * max(len(shown), 1)), 120, layout="constrained")
    panels = {label: figure.add_subplot(len(shown), 1, at) for at, label in enumerate(shown, 1)}
    rows = {(label, row.get("group")): row for label in shown for row in found.rows(label)}
    for label, group, samples in (each for each in found.by_class() if each[0] in panels):
        axes, at, row = panels[label], groups.index(group), rows[label, group]
        units = defaultdict(list)
        for sample in samples:
            units[sample.replicate].append(sample)
        dots = [found.figures(each)[name].value for each in units.values()]
        places = np.linspace(at - 0.3, at, len(dots) + 2)[1:-1]
        axes.plot(places, dots, "o", color=f"C{at}", alpha=0.6, markersize=4)
        # Groups are compared by the interval that has the spread between images in it.
        ends = [row[f"{name}{'_specimen' * bool(found.checks)}_{end}"] for end in ("low", "high")]
        axes.plot([at + 0.15] * 2, ends, "_-", at + 0.15, row[name], "o", color="black")
    is_per_bulk = name == f"count_per_{found.bulk}"
    title = _with_unit(name, found.units[SIZES[found.bulk]] if is_per_bulk else None)
    if name in ("mean", "total_per_image") or name.startswith("d"):
        title = _with_unit(f"{name} of {found.size}", found.units[SIZES[found.size]])
    for label, axes in panels.items():
        axes.set_xticks(range(len(groups)), [each or "all" for each in groups], parse_math=False)
        axes.set_xlim(-0.6, len(groups) - 0.4)
        axes.set_ylabel(title, parse_math=False)
        axes.set_title(found.name(label), loc="left", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def size_figure(found: Distributions) -> Figure:
    """A histogram and a cumulative curve for each class, with a colour for each group."""
    shown, classes = _shown(found), defaultdict[int, dict[str | None, _Sizes]](dict)
    for label, group, samples in found.by_class():
        sizes, weights = found.pooled_sizes(samples)
        if (known := np.isfinite(sizes)).any():
            classes[label][group] = sizes[known], None if weights is None else weights[known]
    figure = Figure((9, 3 * max(len(shown), 1)), 120)
    if not shown:
        figure.text(0.5, 0.5, "no regions", ha="center")
        return figure
    measure = _with_unit(found.size, found.units[SIZES[found.size]])
    # Fixed margins: Matplotlib's own layout takes longer than all the measuring.
    margins = {"left": 0.08, "right": 0.98, "wspace": 0.2, "hspace": 0.4}
    margins |= {"top": 1 - 0.11 / len(shown), "bottom": 0.17 / len(shown)}
    rows = figure.subplots(len(shown), 2, sharex="row", squeeze=False, gridspec_kw=margins)
    for label, row in zip(shown, rows):
        _draw_class(row[0], row[1], classes[label], found)
        title = found.name(label) + ", not corrected" * bool(found.checks)
        row[0].set_title(title, loc="left", parse_math=False)
        for axes in row:
            axes.set_xlabel(measure, parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_class(
    histogram: Axes, curve: Axes, sizes: dict[str | None, _Sizes], found: Distributions
) -> None:
    pooled = np.concatenate([own for own, _ in sizes.values()])
    bins = int(np.clip(np.sqrt(len(pooled) / len(sizes)), 5, 40))
    edges = np.histogram_bin_edges(pooled, bins)
    if pooled.max() > _WIDEST_LINEAR * pooled.min() > 0:
        edges = np.geomspace(pooled.min(), pooled.max(), bins + 1)
        curve.set_xscale("log")
        curve.xaxis.set_major_formatter("{x:g}")
        curve.minorticks_off()
        if edges[-1] < 1000 * edges[0]:
            curve.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    lines, names, marked = [], [], found.settings.percentiles
    counted = "regions" if found.weight == "number" else found.weight
    for group, (own, weights) in sizes.items():
        colour, shares = f"C{found.groups.index(group)}", np.linspace(0, 100, _CURVE_POINTS)
        counts = np.histogram(own, edges, weights=weights)[0]
        histogram.stairs(100 * counts / counts.sum(), edges, fill=True, color=colour, alpha=0.5)
        lines += curve.plot(sizes_at(shares, own, weights), shares, color=colour)
        curve.plot(sizes_at(marked, own, weights), marked, "o", color=colour, markersize=4)
        figures = f"D50 = {sizes_at(50, own, weights):.4g}"
        figures = figures if found.size == "local_width" else f"n = {len(own):,}, {figures}"
        names.append(figures if group is None else f"{group}: {figures}")
    histogram.set_ylabel(f"{counted} (%)")
    curve.set(ylabel=f"{counted} up to this size (%)", ylim=(0, 101), yticks=[0, *marked, 100])
    curve.grid(axis="y", color="0.9")
    for text in curve.legend(lines, names, loc="best", fontsize=8).get_texts():
        text.set_parse_math(False)
