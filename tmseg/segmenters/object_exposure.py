"""Stretching an image between its own black and white, as a model of objects needs it."""

from dataclasses import replace

import numpy as np

from tmseg.core.settings.images import BandView, ImageSettings
from tmseg.detector.network import exposure_of, stretched
from tmseg.io.images.image import Image
from tmseg.io.images.view import sampled_parts, unexposed_bands

# An exposure is measured on about this many pixels, and in a volume on this many planes.
_SAMPLED_PIXELS, _SAMPLED_PLANES = 250_000, 16


def exposure_over(image: Image, reading: ImageSettings) -> np.ndarray:
    """Black and white for all the windows of a large image, or all the planes of its volume."""
    assert reading.view
    planes = (
        planes_along(image, np.linspace(0, 1, _SAMPLED_PLANES)) if "Z" in image.axes else [image]
    )
    samples = [np.zeros((0, reading.view.channels), np.float32)]
    for part in (part for plane in planes for part in sampled_parts(plane, reading)):
        hidden = None if part.opacity is None else part.opacity == 0
        samples.append(_visible(unexposed_bands(part, reading.view), hidden))
    pixels = np.concatenate(samples)
    return exposure_of(
        pixels if len(pixels) else np.zeros((1, pixels.shape[1])), bool(reading.view.ranges)
    )


def planes_along(image: Image, shares: np.ndarray) -> list[Image]:
    """The planes at these shares of the last axis of a plane's stack, or else the image itself."""
    if not image.plane:
        return [image]
    whole = replace(image, key=image.plane.stack, plane=None)
    places = np.unique(np.rint(shares * (image.stack[-1] - 1)).astype(int)).tolist()
    return [whole.at((*image.plane.index[:-1], place)) for place in places]


def stretched_bands(
    bands: np.ndarray, hidden: np.ndarray | None, view: BandView, exposure: np.ndarray | None
) -> np.ndarray:
    """Unexposed bands, stretched by this exposure or else by their own.

    `hidden` pixels get the median of the others, so that they show little of an edge.
    """
    if exposure is None:
        exposure = exposure_of(_visible(bands, hidden), bool(view.ranges))
    bands = stretched(bands, exposure)
    if hidden is not None:
        bands[hidden] = np.median(_visible(bands, hidden), axis=0)
    return bands


def _visible(bands: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
    """(pixels, bands): an even sample of the pixels that are not hidden, or of all if all are."""
    pixels = bands.reshape(-1, bands.shape[2]) if hidden is None or hidden.all() else bands[~hidden]
    return pixels[:: len(pixels) // _SAMPLED_PIXELS * 2 + 1]
