from pathlib import Path
from typing import Any

import click

from tmseg.cli import options

_FORMATS = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--format",
    type=click.Choice(list(_FORMATS.values())),
    show_default="text, or by the ending of -o",
    help="The table's form.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--scores", metavar="NAME,...", show_default="all", help="The table's scores.")
@click.option(
    "--plot", type=click.Path(), help="Draw precision and recall: FILE.png, .pdf or .svg."
)
@options.output("FILE.txt, .md, .tex, .csv or .json.", show_default="standard output")
@options.common
def command(**values: Any) -> None:
    """Put runs side by side, and say whether their differences are real.

    FILES are what evaluate -o wrote, for the same images and truth. Each is compared with the
    first, with a 95% interval. A paper's NAME_bdry_thr.txt is shown as a published curve.

    \b
    Example:
      tmseg compare old.json new.json HED_bdry_thr.txt --format latex --plot pr.pdf
    """
    from tmseg.cli.given import Given
    from tmseg.io.output.files import write_file
    from tmseg.metrics.comparison import compare
    from tmseg.metrics.gates import score_names
    from tmseg.report.comparison import comparison_table
    from tmseg.report.score_outputs import PLOT_SUFFIXES, check_output, read_entry, write_plot

    given = Given(values)
    output, plot = (given[name] and Path(given[name]) for name in ("output", "plot"))
    for flag, path, suffixes in (
        ("--output", output, [*_FORMATS]),
        ("--plot", plot, PLOT_SUFFIXES),
    ):
        if path:
            check_output(flag, path, suffixes, given.inputs)
    scores = score_names(given["scores"]) if given["scores"] else []
    entries = list(map(read_entry, given["files"]))
    comparison = compare(entries, given.run.seed)
    if plot:
        write_plot(plot, entries, given.inputs)
    by_ending = _FORMATS[output.suffix.lower()] if output else "text"
    form = "json" if given["as_json"] else given["format"] or by_ending
    table = comparison_table(comparison, form, scores)
    if output:
        write_file(output, table, given.inputs)
    else:
        click.echo(table, nl=False)
