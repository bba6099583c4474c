"""`render`'s work on one image, which the workers do."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from tmseg.core.raster import Raster
from tmseg.core.records import Record, Truth
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.image import Image as StoredImage
from tmseg.io.images.view import image_record, overview, working_size
from tmseg.io.masks.truth import check_size
from tmseg.io.output.png_mark import encode
from tmseg.report import overlays
from tmseg.report.legend import example
from tmseg.report.page import Entry, Inline
from tmseg.report.panels import PanelPainter, Scene
from tmseg.stages.plane_measures import PIXELS, check_fits, regions_of, scale_of

# The long side at which an image too large for memory is drawn.
_REDUCED_SIDE = 4096


def drawn(
    draw: Callable[[Scene], Any],
    reading: ImageSettings,
    pixel_size: str | None,
    record: Record,
    image: StoredImage | None,
    truth: Truth | None,
    numbers: np.ndarray | None,
    paths: Mapping[int, np.ndarray],
) -> Any:
    """Gather all that one image's pictures show into a `Scene`, and return `draw` of it."""
    if truth:
        check_size(truth, record.geometry.size, record.key)
    if image:
        check_fits(record, image)
    scale = scale_of(record, image.calibration if image else None, pixel_size)
    width = None
    if scale.spacing and scale.unit != PIXELS:
        width = scale.spacing[1] * record.geometry.size[1], scale.unit or ""
    regions = None if numbers is None else (regions_of(record), numbers)
    photograph = _photograph(image, reading) if image else None
    return draw(Scene(record, photograph, truth, width, regions, paths))


def _photograph(image: StoredImage, reading: ImageSettings) -> Image.Image:
    if reading.full and not image.is_large:
        return Image.fromarray(overlays.full_size(image_record(image, reading)))
    reading = replace(reading, max_side=_REDUCED_SIDE) if reading.full else reading
    return Image.fromarray(overlays.to_rgb(overview(image, reading)))


def overlay_png(painter: PanelPainter, in_folder: bool, scene: Scene) -> tuple[str, bytes, Any]:
    """The image's key, its overlay as a PNG, and the picture's size if it had to be reduced."""
    key, shape = scene.record.key, scene.record.geometry.size
    if scene.photograph:
        shape = scene.photograph.size[::-1]
    elif isinstance(scene.record.arrays.get("labels"), Raster):
        shape = working_size(shape, _REDUCED_SIDE)
    mark = {"kind": "picture", "key": key, "in_folder": in_folder}
    reduced = None if shape == scene.record.geometry.size else shape[::-1]
    return key, encode(painter.result(scene, shape), mark), reduced


def report_entry(painter: PanelPainter, wanted: Mapping[str, list[int]], scene: Scene) -> Entry:
    """One image's part of the report, with close-ups of the labels that are `wanted` from it."""
    record, photograph = scene.record, scene.photograph
    pictures = {name: Inline.of(picture) for name, picture in painter.panels(scene).items()}
    if not (photograph and record.key in wanted):
        return Entry(record.key, pictures)
    labels = overlays.sampled(record.arrays["labels"], photograph.size[::-1], record.geometry)
    examples = {
        label: Inline.of(example(labels, label, photograph, painter.colours[label]))
        for label in wanted[record.key]
        if (labels == label).any()
    }
    return Entry(record.key, pictures, examples)
