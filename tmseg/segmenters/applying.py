"""Applying a model to any image: whole, plane by plane, or window by window."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, product
from typing import TYPE_CHECKING, Any

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.raster import Window, in_memory
from tmseg.core.records import VOID, Record, Source, unchanged
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.io.images.view import image_record
from tmseg.stages.run import Run

if TYPE_CHECKING:
    from tmseg.segmenters.base import Segmenter

# An image of no more pixels is always labelled whole.
_ALWAYS_WHOLE = 2048**2


def labelled(model: "Segmenter", images: Images, run: Run, probabilities: bool = False) -> Source:
    """The images' labels. Each is computed when it is read, as one task unless it is large."""
    images = images.read_with(model.reading)
    labels = images.derive(model.header(images.header), _step(model, probabilities))
    sizes = {key: math.prod(images.opened[key][0].size) for key in images.keys}
    large = {key for key, size in sizes.items() if size > _ALWAYS_WHOLE}
    if model.by_window and (large or images.planes):
        read = _reader(model, images, large, run, probabilities)
        labels = replace(labels, read=read, decode=operator.call, one_by_one=bool(large))
    if labels.header.facts.objects and labels.planes:
        from tmseg.maps.linking import linked

        return run.in_order(lambda planes: linked(map(_held, planes)), labels)
    return labels


def _step(model: "Segmenter", probabilities: bool) -> Callable[[Record], Record]:
    return model.with_probabilities if probabilities else model.label


def _held(record: Record) -> Record:
    return replace(record, arrays=in_memory(record.arrays))


def _reader(
    model: "Segmenter", images: Images, large: set[str], run: Run, probabilities: bool
) -> Callable[[str], Callable[[], Record]]:
    stacks = images.stacks()

    @lru_cache(1)
    def model_for(stack: str) -> "Segmenter":
        """All the parts of an image are labelled alike, as its middle plane calls for."""
        return model.for_image(images.image(stacks[stack][len(stacks[stack]) // 2]))

    def read(key: str) -> Callable[[], Record]:
        own = model_for(images.file_key(key)) if key in large or key in images.planes else model
        if key in large and len(_windows(own, image := images.image(key))) > 1:
            return partial(unchanged, _by_window(own, image, run, probabilities))
        return partial(_whole, own, probabilities, images.read(key))

    return read


def _whole(model: "Segmenter", probabilities: bool, image: Image) -> Record:
    record = image_record(image, model.reading)
    return _step(model, probabilities)(record).made_from(record)


def _by_window(model: "Segmenter", image: Image, run: Run, probabilities: bool) -> Record:
    """The results wait on disk, so memory does not grow with the image."""
    from tmseg.maps.linking import Tile, stitched
    from tmseg.maps.mosaic import Shelf, mosaic, within

    (places, outers), shelf, confidences = zip(*_windows(model, image)), Shelf(), []
    # A cluster's workers may not see the file. Threads read their own windows, to save memory.
    crops = (partial(image.crop, outer) for outer in outers)
    parts = (partial(unchanged, crop()) if run.workers.scheduler else crop for crop in crops)
    workers = replace(run.workers, processes=False, ahead=1)
    results = workers.map(partial(_part, model, probabilities), parts, len(places), image.key)

    def tiles() -> Iterator[Tile]:
        for result, place, outer in zip(results, places, outers):
            arrays = {n: array[within(place, outer)] for n, array in result.arrays.items()}
            if seen := int(np.count_nonzero(arrays["labels"] != VOID)):
                confidences.append((result.notes.get("confidence", 1), seen))
            shelf.append(arrays)
            if "objects" in arrays:
                yield Tile(place, outer, result.arrays["labels"], result.arrays["objects"])

    found = tiles()
    first = next(found, None)  # With no objects to stitch, this runs through all the windows.
    objects = stitched(image.name, image.size, chain([first], found)) if first else {}
    arrays: dict[str, Any] = mosaic(image.name, image.size, places, shelf.__getitem__) | objects
    shares, weights = zip(*confidences or [(1, 1)])
    notes = {
        "confidence": round(float(np.average(shares, weights=weights)), 4),
        "plane": image.plane and image.plane.to_json(),
        "calibration": image.calibration.to_json(),
    }
    notes = {name: value for name, value in notes.items() if value}
    return Record(image.key, Kind.LABELS, Geometry.plain(image.size), arrays, notes)


def _windows(model: "Segmenter", image: Image) -> list[tuple[Window, Window]]:
    """Row by row, what each gives and what it sees."""
    pairs = product(*map(model.stretches, image.size))
    return [((down.given, across.given), (down.seen, across.seen)) for down, across in pairs]


def _part(model: "Segmenter", probabilities: bool, crop: Callable[[], Image]) -> Record:
    return _whole(model, probabilities, crop())
