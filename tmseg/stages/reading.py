"""How a fit reads its images, and how its model reads later ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.core.records import unchanged
from tmseg.core.settings.images import MAX_SIDE, ImageSettings, ValueRange
from tmseg.io.images.bands import band_sample, fitted_view, plain_view
from tmseg.io.images.exposure import as_8_bit, occupied_range, shown_range
from tmseg.io.images.image import Image
from tmseg.io.images.pixels import Pixels
from tmseg.io.images.sources import Images
from tmseg.io.images.view import sampled_parts
from tmseg.stages.run import Run


def with_common_range(images: Images, run: Run) -> Images:
    """The images with one range of values for all, so that a value means the same in each."""
    keys = [key for key in images.keys if images.opened[key][0].dtype != np.uint8]
    if not keys or images.settings.value_range:
        return images
    shown = shown_range(_of_parts(_deep_range, images, keys, images.settings, run))
    return images.read_with(replace(images.settings, value_range=shown))


def with_fitted_view(images: Images, run: Run, fixed: bool = False) -> Images:
    """The images with one exposure and one view of all their bands, for a model to keep.

    With `fixed`, a later image that the exposure clips does not move it.
    """
    if images.settings.view:
        return images
    view, apart = plain_view(images.headers(), images.settings.bands)
    settings = replace(images.settings, view=view._replace(fixed=fixed))
    if not apart:
        return with_common_range(images.read_with(settings), run)
    unfitted = replace(settings, view=view._replace(ranges=((0, 1),) * view.bands))
    samples = _of_parts(band_sample, images, images.keys, unfitted, run)
    return images.read_with(replace(settings, view=fitted_view(view, samples)))


def _deep_range(pixels: Pixels) -> ValueRange | None:
    return None if as_8_bit(pixels) else occupied_range(pixels)


def _of_parts(
    measure: Callable[[Pixels], Any],
    images: Images,
    keys: list[str],
    settings: ImageSettings,
    run: Run,
) -> Iterator[Any]:
    """What `measure` finds in the sampled parts of each plane."""
    source = replace(
        images,
        keys=keys,
        resumed=keys != images.keys,
        read=images.stored,
        decode=partial(_measured, measure, settings),
    )
    return chain.from_iterable(run.each(unchanged, source, "exposure"))


def _measured(measure: Callable[[Pixels], Any], settings: ImageSettings, image: Image) -> Any:
    return [found for part in sampled_parts(image, settings) if (found := measure(part))]


def reading_of(model: HeaderFacts, **given: Any) -> ImageSettings:
    """The settings that a model's images were read with, under any that are given."""
    side = MAX_SIDE if model.max_side is None else model.max_side
    vouched = given.get("bands") is not None
    stored = ImageSettings(side, model.bands, model.value_range, view=model.view, vouched=vouched)
    return replace(stored, **{name: value for name, value in given.items() if value is not None})
