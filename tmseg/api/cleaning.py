"""The jobs of the commands that clean labels."""

import logging
from contextlib import ExitStack
from pathlib import Path

from tmseg.api import inputs, outputs
from tmseg.api.invocation import Invocation
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.settings.cleaning import MaskSettings, RefineSettings
from tmseg.io.output.destination import folder_named
from tmseg.io.output.files import is_stream, whole_file
from tmseg.stages import cleaning
from tmseg.stages.writing import write

log = logging.getLogger(__name__)


def mask(given: Invocation) -> None:
    """Run `tmseg mask`: clean labels with the frequency or the connection mask."""
    settings, output = given.settings(MaskSettings), outputs.destination(given)
    write(cleaning.mask(inputs.source(given, Kind.LABELS), settings, given.run), output, given.run)


def refine(given: Invocation) -> None:
    """Run `tmseg refine`: move labels onto the images' edges, or vote inside given regions."""
    if given.has("images") == given.has("regions"):
        raise SettingError("give either --images or --regions")
    settings, output = given.settings(RefineSettings), outputs.destination(given)
    labels = inputs.source(given, Kind.LABELS)
    if images := inputs.images_for(given, labels):
        refined = cleaning.refine_by_images(labels, images, settings)
    else:
        refined = cleaning.refine_by_regions(labels, inputs.regions_for(given, labels))
    write(refined, output, given.run)


def sweep(given: Invocation) -> None:
    """Run `tmseg sweep`: score a grid of mask settings, and write the table and its plot."""
    from tmseg.report.tables import csv_text
    from tmseg.stages import sweeping

    output = given["output"] or "-"
    path = folder / "sweep.csv" if (folder := folder_named(output)) else Path(output)
    if path.suffix.lower() != ".csv" and not is_stream(path):
        raise SettingError(f"-o {path}: the output must be FILE.csv or FOLDER/")
    if "connection" not in given["method"]:
        given.refuse(["proportion"], "needs --method connection")
    grid = [
        MaskSettings(method, size, proportion, given["iterations"])
        for method in given["method"]
        for size in given["size"]
        for proportion in (given["proportion"] if method == "connection" else [1.0])
    ]
    with ExitStack() as files:
        table = files.enter_context(whole_file(path, given.inputs))
        picture = whole_file(path.with_suffix(".png"), given.inputs, "sweep")
        plot = None if is_stream(path) else files.enter_context(picture)
        labels = inputs.source(given, Kind.LABELS)
        rows = sweeping.sweep(labels, inputs.truth_for(given, labels), grid, given.run)
        table.write(csv_text([list(rows[0]), *(list(row.values()) for row in rows)]).encode())
        if plot:
            from tmseg.report.plots import sweep_plot

            plot.write(sweep_plot(rows))
    best = {name: v for name, v in max(rows, key=lambda row: row["ari"]).items() if v != ""}
    shown = (f"{n} {v:.4g}" if isinstance(v, float) else f"{n} {v}" for n, v in best.items())
    log.info("best ari: %s", ", ".join(shown))
