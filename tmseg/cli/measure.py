from pathlib import Path
from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.measuring import MeasureSettings


@click.command()
@options.maps
@options.photographs
@options.settings(MeasureSettings)
@options.output("FILE.csv.", show_default="standard output")
@options.common
def command(**values: Any) -> None:
    """Write the areas of each image's classes, or the shape of each region, as CSV.

    With --images, each row also has the mean intensity, in the files' own values.

    \b
    Example:
      tmseg measure labels/ -o areas.csv
      tmseg measure labels/ --per region --pixel-size 0.65 --images photos/ -o regions.csv
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.io.output.files import is_stream, whole_file
    from tmseg.report.tables import csv_text
    from tmseg.stages.measuring import measure

    given, path = Given(values), Path(values["output"] or "-")
    if not (is_stream(path) or path.suffix.lower() == ".csv"):
        raise click.UsageError(f"-o {path}: the output must be FILE.csv")
    settings, source = given.settings(MeasureSettings), inputs.source(given, Kind.LABELS)
    images = inputs.images_for(given, source) if given["images"] else None
    with whole_file(path, given.inputs) as file:
        file.write(csv_text(measure(source, images, settings, given.run, given["bands"])).encode())
