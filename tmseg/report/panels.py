"""One image's thumbnails: the image, the result, the truth and the errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from tmseg.core.geometry import Geometry
from tmseg.core.header import ClassList, Kind
from tmseg.core.records import VOID, Record, Truth
from tmseg.io.masks.legend import looked_up
from tmseg.report import overlays
from tmseg.report.colours import Colours
from tmseg.report.sheet import thumbnail_shape


@dataclass(frozen=True)
class Painter:
    """`assignment` gives the true class that each label stands for, where they are compared."""

    colours: Colours
    truth_colours: Colours = field(default_factory=Colours)
    assignment: Mapping[int, int] | None = None

    def panels(
        self, record: Record, image: Record | None, truth: Truth | None
    ) -> dict[str, Image.Image]:
        """The pictures by caption."""
        shape, pictures, photograph = thumbnail_shape(record.geometry.size), {}, None
        if image:
            photograph = pictures["image"] = thumbnail(image)
        if "unmasked" in record.arrays:
            geometry = Geometry.from_json(record.notes["unmasked"])
            before = Record(
                record.key, Kind.LABELS, geometry, {"labels": record.arrays["unmasked"]}
            )
            pictures["before cleaning"] = overlays.overlay(before, shape, photograph, self.colours)
        pictures["result"] = overlays.overlay(record, shape, photograph, self.colours)
        if truth and truth.segmentations:
            true = Geometry.plain(truth.shape).expand(truth.segmentations[0], shape)
            pictures["truth"] = overlays.overlay_labels(true, photograph, self.truth_colours)
            if self.assignment is not None:
                labels = record.geometry.expand(record.arrays["labels"], shape)
                classes = looked_up(labels, dict(self.assignment), VOID)
                pictures["errors"] = overlays.overlay_errors(classes, true, photograph)
        elif truth and truth.boundaries:
            ink = truth.boundaries[0] * np.uint8(255)
            pictures["truth"] = overlays.overlay_lines(ink, shape, photograph)
        return pictures


def thumbnail(
    image: Record, result: Record | None = None, classes: ClassList | None = None
) -> Image.Image:
    """An image, or a result drawn over it, as a tile for `contact_sheet`."""
    if result is None:
        photograph = Image.fromarray(overlays.to_rgb(image.arrays["image"]))
        return photograph.resize(
            thumbnail_shape(image.geometry.size)[::-1], Image.Resampling.LANCZOS
        )
    shape = thumbnail_shape(result.geometry.size)
    return overlays.overlay(result, shape, thumbnail(image), Colours(classes))
