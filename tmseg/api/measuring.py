"""`measure`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tmseg.api import inputs
from tmseg.api.given_maps import Maps, given_labels
from tmseg.api.invocation import Invocation, call
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.groups import assigned, has_replicates
from tmseg.io.masks.maps import open_maps
from tmseg.io.masks.options import MapOptions
from tmseg.io.masks.truth import TruthSet
from tmseg.io.output.files import check_writable, is_stream, whole_file, write_file
from tmseg.report.score_outputs import PLOT_SUFFIXES, check_output
from tmseg.report.tables import csv_text
from tmseg.stages.measuring import Measurement, Table
from tmseg.stages.set_figures import Experiment

_ROWS_AT_ONCE = 10_000


def measure(labels: Maps, **options: Any) -> list[dict[str, Any]]:
    """The rows of `tmseg measure`, each a mapping from column to value. A blank is None.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> [row["area"] for row in tmseg.measure(labels, per="region", keep=1)]
        [4.0, 2.0]
    """
    table = call("measure", options, source=labels)
    return [dict(zip(table.heading, row)) for row in table.rows()]


def run_measure(given: Invocation) -> Table:
    """The job of `measure`."""
    given.refuse(("max_side", "patch"), "changes no measure: labels are measured at full size")
    path, plot = table_path(given), given["plot"] and Path(given["plot"])
    job = measurement(given)
    if not is_stream(path):
        check_writable(path, given.inputs)
    if plot:
        check_output("--plot", plot, PLOT_SUFFIXES, given.inputs)
    table, sizes = job.results(plotted=bool(plot))
    if plot and sizes:
        from tmseg.report.plots import figure_bytes
        from tmseg.report.size_plot import group_figure, size_figure

        figure = group_figure(sizes, given["plot_of"]) if given["plot_of"] else size_figure(sizes)
        write_file(plot, figure_bytes(figure, plot.suffix.lower()[1:]), given.inputs)
    write_table(given, path, table.heading, table.rows())
    return table


def measurement(given: Invocation) -> Measurement:
    """What the options ask to be measured, with the inputs opened."""
    settings, source = given.settings(MeasureSettings), inputs.source(given, Kind.LABELS)
    if not (given["plot"] or settings.per == "set"):
        given.refuse(["size", "percentiles", "weight"], "needs --per set or --plot")
    if settings.per == "parent" and not given.has("within"):
        raise SettingError("--per parent needs --within")
    groups, replicates, keys = given["groups"], given["replicates"], source.stacks()
    if replicates is None and has_replicates(groups):
        replicates = groups
    return Measurement(
        source,
        settings,
        given.run,
        inputs.images_for(given, source),
        given["bands"] or (),
        Experiment(assigned("group", groups, keys), assigned("replicate", replicates, keys)),
        _parents(given, source) if given.has("within") else None,
        _truth(given, source) if given.has("truth") else None,
        given["windows"],
    )


def _truth(given: Invocation, source: Source) -> TruthSet | Path:
    """The masks in `--truth`, or else its path if it is a table of points."""
    if isinstance(path := given["truth"], Path) and path.suffix.lower() == ".csv":
        given.refuse(["windows"], "needs masks or annotations in --truth, not points")
        return path
    return inputs.truth_for(given, source, complete=False)


def _parents(given: Invocation, source: Source) -> Source:
    """The labels in `--within`, under the source's keys. `--objects` may be meant for either."""
    named = given["within"]
    maps = named if isinstance(named, Path) else given_labels(named)
    told = {name: given[name] for name in ("objects", "numbering", "axes")}
    reading = MapOptions(**told, maybe_objects=True, both_sides=frozenset(told))
    recursive = any("/" in key for key in source.keys)
    parents = open_maps(maps, (Kind.LABELS,), reading, None, recursive, given.run.workers, source)
    given.inputs.add(parents.files.values())
    is_folder = isinstance(named, Path) and named.is_dir()
    if len(parents.stacks()) == 1 == len(source.stacks()) and not is_folder:
        # Two single files or arrays pair whatever their names.
        parents = replace(parents, files={parents.keys[0]: Path(parents.name)})
    return parents.paired_with(source)


def table_path(given: Invocation) -> Path:
    """Where the command's table goes."""
    path = Path(given["output"] or "-")
    if not (is_stream(path) or path.suffix.lower() == ".csv"):
        raise SettingError(f"-o {path}: the output must be FILE.csv")
    return path


def write_table(
    given: Invocation, path: Path, heading: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Write the table as CSV, unless this is a Python call that names no output."""
    if given.shell or given["output"]:
        lines = chain([heading], rows)
        with whole_file(path, given.inputs) as file:
            while text := csv_text(islice(lines, _ROWS_AT_ONCE)):
                file.write(text.encode())
