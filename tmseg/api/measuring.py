"""`measure`."""

from pathlib import Path
from typing import Any

from tmseg.api import inputs
from tmseg.api.given import Given, call
from tmseg.api.given_maps import Maps
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.output.files import is_stream, whole_file
from tmseg.report.tables import csv_text
from tmseg.stages import measuring


def measure(labels: Maps, **options: Any) -> list[dict[str, Any]]:
    """The rows of `tmseg measure`, each a mapping from column to value."""
    heading, *rows = call("measure", options, source=labels)
    return [dict(zip(heading, row)) for row in rows]


def run_measure(given: Given) -> list[list[Any]]:
    path = Path(given["output"] or "-")
    if not (is_stream(path) or path.suffix.lower() == ".csv"):
        raise SettingError(f"-o {path}: the output must be FILE.csv")
    settings, source = given.settings(MeasureSettings), inputs.source(given, Kind.LABELS)
    images = inputs.images_for(given, source)
    rows = measuring.measure(source, images, settings, given.run, given["bands"])
    if not (given.shell or given["output"]):
        return list(rows)
    with whole_file(path, given.inputs) as file:
        file.write(csv_text(table := list(rows)).encode())
    return table
