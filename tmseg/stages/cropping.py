"""`--crop`: truth cut down to the part that counts, and results put back into the whole image.

The images themselves are cut when they are opened. Every method then sees an ordinary, smaller
image, and nothing outside the crop can reach its exposure, its features or its labels.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.raster import Raster, Window, inside
from tmseg.core.records import VOID, Record, Source, Truth
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.io.images.image import Cutout
from tmseg.io.images.sources import Images
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.maps.mosaic import shape_of, shared, within

# What each array of a result holds outside the crop.
_OUTSIDE = {"labels": VOID, "objects": 0, "probabilities": np.nan}


def in_whole_images(labels: Source, images: Images) -> Source:
    """The labels of cropped images at the images' whole size, with void outside the crop."""
    if not any(image.cutout for image in images.headers()):
        return labels

    def read(key: str) -> tuple[Any, Cutout | None]:
        return labels.read(key), images.opened[key][0].cutout

    return replace(labels, read=read, decode=partial(_in_whole_image, labels.decode))


def _in_whole_image(decode: Callable[[Any], Record], fetched: tuple[Any, Cutout]) -> Record:
    record, cutout = decode(fetched[0]), fetched[1]
    height, width = cutout.whole_size
    arrays: dict[str, Any] = {}
    for name, part in record.arrays.items():
        if name in ("labels", "objects"):
            part = record.geometry.expand(part)
        elif name != "probabilities" or part.dtype != np.float32:
            continue  # A topic model's other arrays lie on cells that the whole image lacks.
        read = partial(_padded, part, cutout.window, _OUTSIDE[name])
        whole = Raster(record.key, (height, width, *part.shape[2:]), part.dtype, read)
        in_memory = isinstance(part, np.ndarray) and height * width <= MAX_PIXELS
        arrays[name] = whole[:, :] if in_memory else whole
    notes = {name: value for name, value in record.notes.items() if name != "cells"}
    return replace(record, geometry=Geometry.plain((height, width)), arrays=arrays, notes=notes)


def _padded(part: Any, place: Window, fill: float, window: Window) -> np.ndarray:
    """A window of the whole map, which has `part` at `place` and `fill` everywhere else."""
    padded = np.full((*shape_of(window), *part.shape[2:]), fill, part.dtype)
    if both := shared(place, window):
        padded[within(both, window)] = part[within(both, place)]
    return padded


def cropped_truth(truth: TruthSet, images: Images) -> TruthSet:
    """Truth that was drawn on the whole images, cut as the images are."""

    def fetch(key: str) -> Callable[[], Truth]:
        cutout, load = images.opened[key][0].cutout, truth.fetch(key)
        return partial(_cropped, load, key, cutout) if cutout else load

    return replace(truth, fetch=fetch)


def _cropped(load: Callable[[], Truth], key: str, cutout: Cutout) -> Truth:
    def cut(whole: Any) -> Any:
        if isinstance(whole, np.ndarray):
            return whole[cutout.window].copy()
        part = Raster(key, cutout.size, whole.dtype, lambda w: whole[inside(cutout.window, w)])
        return part[:, :] if part.fits_memory else part

    check_size(truth := load(), cutout.whole_size, key)
    return replace(
        truth,
        shape=cutout.size,
        segmentations=list(map(cut, truth.segmentations)),
        stored=list(map(cut, truth.stored)),
        objects=None if truth.objects is None else cut(truth.objects),
    )
