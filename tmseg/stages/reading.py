"""How a fit reads its images, and how its model reads later ones."""

from dataclasses import replace
from functools import partial
from typing import Any

from tmseg.core.header import Facts
from tmseg.core.records import unchanged
from tmseg.core.settings.images import MAX_SIDE, ImageSettings
from tmseg.io.images.exposure import shown_range
from tmseg.io.images.sources import Images, deep_range
from tmseg.stages.run import Run


def with_common_range(images: Images, run: Run) -> Images:
    """The images with one range of values for all, so that a value means the same in each."""
    keys = [key for key in images.keys if key in images.deep]
    if not keys or images.settings.value_range:
        return images
    deep = replace(images, keys=keys, resumed=keys != images.keys)
    deep = replace(deep, decode=partial(deep_range, images.settings.bands))  # type: ignore[arg-type]
    shown = shown_range(filter(None, run.each(unchanged, deep, "exposure")))
    return images.read_with(replace(images.settings, value_range=shown))


def reading_of(model: Facts, **given: Any) -> ImageSettings:
    """The settings that a model's images were read with, under any that are given."""
    side = MAX_SIDE if model.max_side is None else model.max_side
    stored = ImageSettings(side, model.bands, model.value_range)
    return replace(stored, **{name: value for name, value in given.items() if value is not None})
