"""The precision-recall figure of edge detection papers."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tmseg.core.errors import DataError
from tmseg.metrics.comparison import Entry
from tmseg.report.plots import figure_bytes
from tmseg.report.tables import suppression_of


def precision_recall_figure(entries: Sequence[Entry], format: str = "png") -> bytes:
    """The curves, best first, over lines of equal F. `format` is png, pdf or svg."""
    for entry in entries:
        if "curve" not in entry.document:
            raise DataError(f"{entry.name}: has no boundary scores to plot; see --boundary-scores")
    figure = Figure((6, 6), 120, layout="constrained")
    axes = figure.subplots()
    for f in np.arange(1, 10) / 10:
        recall = np.linspace(f / (2 - f), 1, 100)
        axes.plot(recall, f * recall / (2 * recall - f), color="#b5d8b5", linewidth=0.7)
        axes.text(1.005, f / (2 - f), f"F={f:.1f}", color="#4c8c4c", fontsize=7, va="center")
    named = zip(entries, _names(entries))
    ranked = sorted(named, key=lambda each: -each[0].document["scores"]["boundary_ods"])
    for rank, ((_, document, published), name) in enumerate(ranked):
        curve = document["curve"]
        recall, precision, f = np.array([curve["recall"], curve["precision"], curve["f"]])
        style: dict[str, Any] = {"color": f"C{rank}", "zorder": 3 + len(ranked) - rank}
        label = f"[F={document['scores']['boundary_ods']:.3f}] {name}"
        if len(recall) > 1:
            # Precision is noise where next to nothing is found.
            shown, line = recall > 0.01, "--" if published else "-"
            axes.plot(recall[shown], precision[shown], line, label=label, **style)
        best = recall[f.argmax()], precision[f.argmax()]
        axes.plot(*best, "o", markersize=4, label=label if len(recall) == 1 else None, **style)
    ticks = np.arange(11) / 10
    axes.set(xlabel="Recall", ylabel="Precision", xticks=ticks, yticks=ticks, aspect="equal")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.grid(color="0.92", linewidth=0.5)
    legend = axes.legend(loc="lower left", fontsize=9, framealpha=0.95)
    legend.set_zorder(4 + len(ranked))
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure_bytes(figure, format)


def _names(entries: Sequence[Entry]) -> list[str]:
    """Short names that still tell the runs apart, with their suppression where that differs."""
    names = [entry.name.removesuffix(".json") for entry in entries]
    short = [PurePath(name).name or name for name in names]
    stated = [
        "published" if published else f"suppression: {suppression_of(document['settings'])}"
        for _, document, published in entries
    ]
    differs = len(set(stated) - {"published"}) > 1
    return [
        f"{name} ({note})" if differs or note == "published" else name
        for name, note in zip(short if len(set(short)) == len(short) else names, stated)
    ]
