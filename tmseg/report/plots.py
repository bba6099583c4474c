"""Plots, as the bytes of a file."""

import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from tmseg.io.output.png_mark import encode

log = logging.getLogger(__name__)

SWEEP_SCORES = ("pair_f1", "ari", "class_f1")
# Journals refuse Type 3 fonts. The salt and the missing dates make the bytes repeatable.
_VECTOR_STYLE: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "tmseg"}
_VECTOR_STYLE["svg.fonttype"] = "none"  # Text stays text, which a drawing program can edit.
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@contextmanager
def _one_warning() -> Iterator[None]:
    """Matplotlib would print two lines for each letter that its font lacks."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    if caught:
        log.warning("in the plot: %s", caught[0].message)


def figure_picture(figure: Figure) -> Image.Image:
    """The figure, drawn as an RGB picture."""
    canvas = FigureCanvasAgg(figure)
    with _one_warning():
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def figure_png(figure: Figure, shows: str = "picture") -> bytes:
    """The figure as a PNG, marked as tmseg's own with what it `shows`."""
    return encode(figure_picture(figure), {"kind": "picture", "shows": shows})


def figure_bytes(figure: Figure, format: str) -> bytes:
    """The figure as a file's content. `format` is png, pdf or svg."""
    if format == "png":
        return figure_png(figure)
    buffer = io.BytesIO()
    with matplotlib.rc_context(_VECTOR_STYLE), _one_warning():
        figure.savefig(buffer, format=format, metadata=_NO_DATE[format])
    return buffer.getvalue()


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
            final = (row for row in connection if row["iterations"] == last)
            ends = {(row["size"], row["proportion"]): row[score] for row in final}
            grid = [[ends[size, share] for share in shares] for size in sizes]
            shown = axes[3].imshow(grid, origin="lower", aspect="auto")
            axes[3].set_xticks(range(len(shares)), shares)
            axes[3].set_yticks(range(len(sizes)), sizes)
            axes[3].set(title=f"C-mask, I = {last}", xlabel="proportion P", ylabel="size S")
            figure.colorbar(shown, label=score)
    return figure_png(figure, "sweep")
