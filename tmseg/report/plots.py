"""Plots, as PNG bytes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from tmseg.io.png_mark import encode

SWEEP_SCORES = ("pair_f1", "ari", "class_f1")


def figure_png(figure: Figure, shows: str = "picture") -> bytes:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return encode(picture, {"kind": "picture", "shows": shows})


def precision_recall_plot(results: Sequence[tuple[str, Mapping[str, Any]]]) -> bytes:
    """The curves of named `evaluate` documents, best first, over lines of equal F."""
    figure = Figure((6, 6), 120, layout="constrained")
    axes = figure.subplots()
    for f in np.arange(1, 10) / 10:
        recall = np.linspace(f / (2 - f), 1, 100)
        axes.plot(recall, f * recall / (2 * recall - f), color="#b5d8b5", linewidth=0.7)
        axes.text(1.005, f / (2 - f), f"F={f:.1f}", color="#4c8c4c", fontsize=7, va="center")
    for name, document in sorted(results, key=lambda each: -each[1]["scores"]["boundary_ods"]):
        recall, precision, f = (
            np.array(document["curve"][c]) for c in ("recall", "precision", "f")
        )
        label = f"[{document['scores']['boundary_ods']:.3f}] {name}"
        (line,) = axes.plot(recall[recall > 0.01], precision[recall > 0.01], label=label)
        axes.plot(recall[f.argmax()], precision[f.argmax()], "o", color=line.get_color())
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="recall", ylabel="precision", aspect="equal")
    for text in axes.legend(loc="lower left", title="[ODS]").get_texts():
        text.set_parse_math(False)
    return figure_png(figure)


def sweep_plot(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """One row of panels per score: each mask over its passes, then the C-mask over S and P."""
    scores = [name for name in SWEEP_SCORES if name in rows[0]]
    figure = Figure((17, 3.4 * len(scores)), 90, layout="constrained")
    connection = [row for row in rows if row["method"] == "connection"]
    sizes, shares = (sorted({row[name] for row in connection}) for name in ("size", "proportion"))
    size = min(sizes, key=lambda each: abs(each - 9), default=None)
    share = shares[0] if shares else None
    panels = (
        ("F-mask", "size", [row for row in rows if row["method"] == "frequency"]),
        (f"C-mask, P = {share}", "size", [r for r in connection if r["proportion"] == share]),
        (f"C-mask, S = {size}", "proportion", [r for r in connection if r["size"] == size]),
    )
    last = max(row["iterations"] for row in rows)
    for score, axes in zip(scores, figure.subplots(len(scores), 4, squeeze=False)):
        for panel, (title, varied, chosen) in zip(axes, panels):
            for value in sorted({row[varied] for row in chosen}):
                line = [(r["iterations"], r[score]) for r in chosen if r[varied] == value]
                panel.plot(*zip(*line), label=f"{varied[0].upper()} = {value}")
            panel.axhline(rows[0][score], color="black", linestyle=":", label="no mask")
            panel.set(title=title, xlabel="iterations I", ylabel=score)
            panel.legend(fontsize=7, ncols=2)
        if connection:
            ends = {
                (r["size"], r["proportion"]): r[score]
                for r in connection
                if r["iterations"] == last
            }
            shown = axes[3].imshow(
                [[ends[s, p] for p in shares] for s in sizes], origin="lower", aspect="auto"
            )
            axes[3].set_xticks(range(len(shares)), shares)
            axes[3].set_yticks(range(len(sizes)), sizes)
            axes[3].set(title=f"C-mask, I = {last}", xlabel="proportion P", ylabel="size S")
            figure.colorbar(shown, label=score)
    return figure_png(figure, "sweep")
