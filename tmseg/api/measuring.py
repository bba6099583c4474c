"""`measure`."""

from itertools import chain, islice
from pathlib import Path
from typing import Any

from tmseg.api import inputs
from tmseg.api.given import Given, call
from tmseg.api.given_maps import Maps
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.groups import assigned
from tmseg.io.output.files import check_writable, is_stream, whole_file, write_file
from tmseg.report.score_outputs import PLOT_SUFFIXES, check_output
from tmseg.report.tables import csv_text
from tmseg.stages import measuring

_ROWS_AT_ONCE = 10_000


def measure(labels: Maps, **options: Any) -> list[dict[str, Any]]:
    """The rows of `tmseg measure`, each a mapping from column to value. A blank is None."""
    table = call("measure", options, source=labels)
    return [dict(zip(table.heading, row)) for row in table.rows()]


def run_measure(given: Given) -> measuring.Table:
    given.refuse(("max_side", "patch"), "changes no measure: labels are measured at full size")
    path, plot = Path(given["output"] or "-"), given["plot"] and Path(given["plot"])
    if not (is_stream(path) or path.suffix.lower() == ".csv"):
        raise SettingError(f"-o {path}: the output must be FILE.csv")
    settings, source = given.settings(MeasureSettings), inputs.source(given, Kind.LABELS)
    if not (plot or settings.per == "set"):
        given.refuse(["size"], "needs --per set or --plot")
    images = inputs.images_for(given, source)
    groups = assigned("group", given["groups"], source.stacks())
    if not is_stream(path):
        check_writable(path, given.inputs)
    if plot:
        check_output("--plot", plot, PLOT_SUFFIXES, given.inputs)
    table, sizes = measuring.measure(
        source, images, settings, given.run, given["bands"], groups, plotted=bool(plot)
    )
    if plot and sizes:
        from tmseg.report.plots import figure_bytes
        from tmseg.report.size_plot import size_figure

        write_file(plot, figure_bytes(size_figure(sizes), plot.suffix.lower()[1:]), given.inputs)
    if given.shell or given["output"]:
        rows = chain([table.heading], table.rows())
        with whole_file(path, given.inputs) as file:
            while text := csv_text(islice(rows, _ROWS_AT_ONCE)):
                file.write(text.encode())
    return table
