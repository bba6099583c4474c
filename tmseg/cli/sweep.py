import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.cleaning import MaskSettings


class _Listed(click.ParamType):
    name = "list"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(self, value: Any, param: Any, ctx: Any) -> list[Any]:
        parts = value.split(",") if isinstance(value, str) else map(str, value)
        return list(dict.fromkeys(self.each.convert(part.strip(), param, ctx) for part in parts))


@click.command()
@options.maps
@options.truth()
@click.option(
    "--method",
    type=_Listed(click.Choice(["frequency", "connection"])),
    default="frequency,connection",
    help="The masks.",
)
@click.option(
    "--size", type=_Listed(click.INT), default="3,5,7,9,11,13,15,17,19", help="The sizes S."
)
@click.option(
    "--proportion",
    type=_Listed(click.FLOAT),
    default="0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1",
    help="The proportions P.",
)
@click.option(
    "--iterations", type=click.IntRange(0, 1000), default=50, help="Score every pass up to this I."
)
@options.output(
    "FILE.csv, with the plots beside it in FILE.png; or FOLDER/ for both.",
    show_default="CSV on standard output",
)
@options.common
def command(**values: Any) -> None:
    """Score labels after each pass of every combination of mask settings.

    \b
    Example:
      tmseg sweep topics.npz --truth GroundTruth/ --size 3,9,15 -o sweep.csv
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.io.output.destination import folder_named
    from tmseg.io.output.files import is_stream, whole_file
    from tmseg.report.tables import csv_text
    from tmseg.stages.sweeping import sweep

    given, output = Given(values), values["output"] or "-"
    path = folder / "sweep.csv" if (folder := folder_named(output)) else Path(output)
    if path.suffix.lower() != ".csv" and not is_stream(path):
        raise click.UsageError(f"-o {path}: the output must be FILE.csv or FOLDER/")
    grid = [
        MaskSettings(method, size, proportion, given["iterations"])
        for method in given["method"]
        for size in given["size"]
        for proportion in (given["proportion"] if method == "connection" else [1.0])
    ]
    with ExitStack() as files:
        table = files.enter_context(whole_file(path, given.inputs))
        plot = (
            None
            if is_stream(path)
            else files.enter_context(whole_file(path.with_suffix(".png"), given.inputs, "sweep"))
        )
        labels = inputs.source(given, Kind.LABELS)
        rows = sweep(labels, inputs.truth_for(given, labels), grid, given.run)
        table.write(csv_text([list(rows[0]), *(list(row.values()) for row in rows)]).encode())
        if plot:
            from tmseg.report.plots import sweep_plot

            plot.write(sweep_plot(rows))
    best = max(rows, key=lambda row: row["ari"])
    logging.getLogger(__name__).info(
        "best ari: "
        + ", ".join(
            f"{n} {v:.4g}" if isinstance(v, float) else f"{n} {v}"
            for n, v in best.items()
            if v != ""
        )
    )
