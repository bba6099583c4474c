"""`export`."""

from typing import Any

from tmseg.api import inputs
from tmseg.api.given import Given, call
from tmseg.api.given_maps import Maps
from tmseg.core.header import Kind
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.images.sources import PathName
from tmseg.stages import exporting


def export(labels: Maps, output: PathName, **options: Any) -> None:
    """Write labels for another tool, as `tmseg export` does."""
    call("export", options, source=labels, output=output)


def run_export(given: Given) -> None:
    settings = given.settings(ExportSettings)
    source = inputs.source(given, Kind.LABELS)
    images, rules = inputs.images_for(given, source), (given["clean"], given["resume"])
    exporting.export(source, images, settings, given["output"], given.run, given.inputs, *rules)
