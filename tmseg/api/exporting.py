"""`export`."""

from typing import Any

from tmseg.api import inputs, outputs
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, call
from tmseg.core.header import Kind
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.images.sources import PathName
from tmseg.stages import exporting

_WITH_PICTURES = "labelme", "yolo", "voc", "cutouts"


def export(labels: Maps, output: PathName, **options: Any) -> None:
    """Write labels for another tool, as `tmseg export` does.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.export(labels, "outlines.json", format="coco")
    """
    call("export", options, source=labels, output=output)


def run_export(given: Invocation) -> None:
    """The job of `export`: refuse options that the format cannot use, then write the labels."""
    settings = given.settings(ExportSettings)
    given.refuse(["max_side"], "does not apply: an export has the image's full size")
    if settings.per_class:
        given.refuse(["min_area"], "is for --per region")
    if settings.plain or settings.format not in _WITH_PICTURES:
        given.refuse(["bands"], "is for exports that hold pictures")
    source = inputs.source(given, Kind.LABELS)
    images, rules = inputs.images_for(given, source), outputs.folder_rules(given)
    exporting.export(source, images, settings, given["output"], given.run, given.inputs, *rules)
