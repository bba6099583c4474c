"""The size distribution of each class: a histogram, and the cumulative curve with D10 to D90."""

import logging

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from tmseg.report.distributions import PERCENTILES, POWERS, Distributions
from tmseg.report.lettering import symbol

log = logging.getLogger(__name__)

MOST_CLASSES = 12
# Sizes that span more than this factor get a logarithmic axis.
_WIDEST_LINEAR = 30
_CURVE_POINTS = 500


def size_figure(found: Distributions) -> Figure:
    """A row for each class, or for the most numerous ones, and a colour for each group."""
    classes: dict[int, dict[str | None, np.ndarray]] = {}
    for label, group, samples in found.by_class():
        sizes = np.concatenate([each.sizes for each in samples])
        is_background = found.name(label) == "background" and len(found.labels) > 1
        if np.isfinite(sizes).any() and not is_background:
            classes.setdefault(label, {})[group] = sizes[np.isfinite(sizes)]
    shown = sorted(classes, key=lambda label: -sum(map(len, classes[label].values())))
    if len(shown) > MOST_CLASSES:
        log.info(
            "the plot has the %d most numerous of %d classes; see --keep", MOST_CLASSES, len(shown)
        )
    shown = sorted(shown[:MOST_CLASSES])
    figure = Figure((9, 3 * max(len(shown), 1)), 120)
    if not shown:
        figure.text(0.5, 0.5, "no regions", ha="center")
        return figure
    unit = symbol(found.unit) + {2: "\u00b2", 3: "\u00b3"}.get(POWERS.get(found.size, 1), "")
    measure = found.size.replace("_", " ") + (f" ({unit})" if found.unit else "")
    groups = list(dict.fromkeys(each.group for each in found.samples))
    # Fixed margins: Matplotlib's own layout takes longer than all the measuring.
    margins = {"left": 0.08, "right": 0.98, "wspace": 0.2, "hspace": 0.4}
    margins |= {"top": 1 - 0.11 / len(shown), "bottom": 0.17 / len(shown)}
    rows = figure.subplots(len(shown), 2, sharex="row", squeeze=False, gridspec_kw=margins)
    for label, row in zip(shown, rows):
        _draw_class(row[0], row[1], classes[label], groups)
        row[0].set_title(found.name(label), loc="left", parse_math=False)
        for axes in row:
            axes.set_xlabel(measure, parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_class(
    histogram: Axes, curve: Axes, sizes: dict[str | None, np.ndarray], groups: list[str | None]
) -> None:
    pooled = np.concatenate(list(sizes.values()))
    bins = int(np.clip(np.sqrt(len(pooled) / len(sizes)), 5, 40))
    edges = np.histogram_bin_edges(pooled, bins)
    if pooled.max() > _WIDEST_LINEAR * pooled.min():
        edges = np.geomspace(pooled.min(), pooled.max(), bins + 1)
        curve.set_xscale("log")
        curve.xaxis.set_major_formatter("{x:g}")
        curve.minorticks_off()
        if edges[-1] < 1000 * edges[0]:
            curve.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    lines, names = [], []
    for group, own in sizes.items():
        colour, shares = f"C{groups.index(group)}", np.linspace(0, 100, _CURVE_POINTS)
        counts = np.histogram(own, edges)[0]
        histogram.stairs(100 * counts / len(own), edges, fill=True, color=colour, alpha=0.5)
        lines += curve.plot(np.percentile(own, shares), shares, color=colour)
        marks = np.percentile(own, PERCENTILES)
        curve.plot(marks, PERCENTILES, "o", color=colour, markersize=4)
        figures = f"n = {len(own):,}, D50 = {marks[1]:.4g}"
        names.append(figures if group is None else f"{group}: {figures}")
    histogram.set_ylabel("regions (%)")
    curve.set(ylabel="regions up to this size (%)", ylim=(0, 101), yticks=[0, *PERCENTILES, 100])
    curve.grid(axis="y", color="0.9")
    for text in curve.legend(lines, names, loc="best", fontsize=8).get_texts():
        text.set_parse_math(False)
