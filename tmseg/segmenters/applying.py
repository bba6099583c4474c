"""Applying a model to any image: whole, window by window, plane by plane, or by volume."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, groupby, product
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.raster import Window, in_memory
from tmseg.core.records import VOID, Record, Source, unchanged
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.io.images.view import image_record
from tmseg.parallel import Workers
from tmseg.segmenters.labeller import Labeller
from tmseg.stages.run import Run, by_stack

# An image with up to this many pixels is always labelled whole.
_ALWAYS_WHOLE = 2048**2
# Row by row, for each window: the pixels that it labels, and those that it sees to do so.
Windows = list[tuple[Window, Window]]


class _ToLabel(NamedTuple):
    """An image or a plane that has been opened, and how it is to be labelled."""

    image: Image
    model: Labeller | None  # With the scale of this file fixed. None for a lone, small image.
    windows: Windows  # Empty if it is labelled whole.


def labelled(model: Labeller, images: Images, run: Run, probabilities: bool = False) -> Source:
    """The images' labels, as a source. Nothing is computed until a record is asked for.

    An ordinary image is one task for a worker. A large one is a task for each window. A stack is
    a task for each plane, or else is labelled a volume at a time, if the model can do that.
    """
    images = images.read_with(model.reading)
    labels = images.derive(model.header(images.header), _label_function(model, probabilities))
    stacks = images.stacks()

    @lru_cache(1)
    def model_for(file_key: str) -> Labeller:
        """The model with its scale measured once for a whole file, on the middle plane."""
        return model.for_image(images.image(stacks[file_key][len(stacks[file_key]) // 2]))

    def label_stack(keys: list[str]) -> Iterator[Record]:
        from tmseg.maps.linking import linked

        plane = images.planes[keys[0]]
        if "Z" in plane.axes and (own := model_for(plane.stack)).by_volume:
            planes = _by_volume(own, images, keys, run, probabilities)
            return linked(planes, bodies=True) if labels.header.facts.objects else planes
        planes = map(_loaded, run.records(labels, keys))
        return linked(planes) if labels.header.facts.objects else planes

    if model.by_window:
        labels = _in_parts(labels, images, model, model_for, run.workers, probabilities)
    if labels.header.facts.objects or model.by_volume:
        return by_stack(labels, label_stack)
    return labels


def _label_function(model: Labeller, probabilities: bool) -> Callable[[Record], Record]:
    return model.with_probabilities if probabilities else model.label


def _loaded(record: Record) -> Record:
    """The record with its arrays in memory, even if it was labelled by window."""
    return replace(record, arrays=in_memory(record.arrays))


def _by_volume(
    model: Labeller, images: Images, keys: list[str], run: Run, probabilities: bool
) -> Iterator[Record]:
    """The labels of one stack's planes. Each time point is labelled at once, with every core."""

    def planes(volume: list[str]) -> Iterator[Record]:
        return (
            _noting_taught(model, each, images.decode(each)) for each in map(images.read, volume)
        )

    def label(volume: list[str]) -> Iterator[Record]:
        # Taking the first plane does the work, while this task has the cores. The planes are read
        # twice, since a volume may not fit in memory.
        labels = iter(model.label_volume(planes(volume), probabilities))
        return map(Record.made_from, chain([next(labels)], labels), planes(volume))

    # Z is the last of a stack's axes, so the rest of a plane's index is its time point.
    volumes = [list(same) for _, same in groupby(keys, lambda key: images.planes[key].index[:-1])]
    return chain.from_iterable(
        run.workers.one_by_one().map(label, volumes, len(volumes), "volumes")
    )


def _in_parts(
    labels: Source,
    images: Images,
    model: Labeller,
    model_for: Callable[[str], Labeller],
    workers: Workers,
    probabilities: bool,
) -> Source:
    """`labels`, with one fixed model for all the planes and windows of each file."""
    large = {key for key in images.keys if math.prod(images.opened[key][0].size) > _ALWAYS_WHOLE}

    def read(key: str) -> _ToLabel:
        if key not in large and key not in images.planes:
            return _ToLabel(images.read(key), None, [])
        own = model_for(images.file_key(key))
        if key in large and len(windows := _windows(own, image := images.image(key))) > 1:
            return _ToLabel(image, own, windows)
        return _ToLabel(images.read(key), own, [])

    # Workers cannot be pickled. Only a large image needs them, and it is decoded in this process.
    decode = partial(_label, model, workers if large else None, probabilities)
    return replace(labels, read=read, decode=decode, one_by_one=bool(large))


def _label(model: Labeller, workers: Workers | None, probabilities: bool, task: _ToLabel) -> Record:
    image, model = task.image, task.model or model
    if workers and task.windows:
        labels = _by_window(model, image, task.windows, workers, probabilities)
    else:
        image = image.crop(None)  # Into memory, so that the file is decoded only once.
        labels = _whole(model, probabilities, image)
    # Under --crop only the original still knows the whole image, which is what a model remembers.
    return _noting_taught(model, task.image if task.image.cutout else image, labels)


def _noting_taught(model: Labeller, image: Image, record: Record) -> Record:
    """The record, with the note "taught" if the model learnt from this image."""
    taught = {"taught": True} if model.has_learnt_from(image) else {}
    return replace(record, notes=record.notes | taught)


def _whole(model: Labeller, probabilities: bool, image: Image) -> Record:
    record = image_record(image, model.reading)
    return _label_function(model, probabilities)(record).made_from(record)


def _by_window(
    model: Labeller, image: Image, windows: Windows, workers: Workers, probabilities: bool
) -> Record:
    """The labels of a large image. They wait on disk, so memory does not grow with the image."""
    from tmseg.maps.mosaic import DiskList, mosaic, within
    from tmseg.maps.stitching import ObjectsInTile, stitched_record

    (places, outers), on_disk, confidences, doubts = zip(*windows), DiskList(), [], []
    # A cluster's workers may not see the file. Threads read their own windows, to save memory.
    crops = (partial(image.crop, outer) for outer in outers)
    parts = (partial(unchanged, crop()) if workers.scheduler else crop for crop in crops)
    workers = replace(workers, processes=False, ahead=1)
    results = workers.map(
        partial(_label_window, model, probabilities), parts, len(places), image.key
    )

    def tiles() -> Iterator[ObjectsInTile]:
        for result, place, outer in zip(results, places, outers):
            arrays = {n: array[within(place, outer)] for n, array in result.arrays.items()}
            if seen := int(np.count_nonzero(arrays["labels"] != VOID)):
                confidences.append((result.notes.get("confidence", 1), seen))
                doubts.append(result.notes.get("doubt"))
            on_disk.append(arrays)
            if "objects" in arrays:
                labels, objects = result.arrays["labels"], result.arrays["objects"]
                yield ObjectsInTile(place, outer, labels, objects, result.confidences)

    found = tiles()
    first = next(found, None)  # With no objects to stitch, this runs through all the windows.
    joined = first and stitched_record(image.name, image.size, chain([first], found))
    arrays: dict[str, Any] = mosaic(image.name, image.size, places, on_disk.__getitem__)
    arrays |= joined.arrays if joined else {}
    shares, weights = zip(*confidences or [(1, 1)])
    notes = {
        "confidence": round(float(np.average(shares, weights=weights)), 4),
        "doubt": doubts and mode(doubts),
        "plane": image.plane and image.plane.to_json(),
        "calibration": image.calibration.to_json(),
        "orientation": image.orientation != 1 and image.orientation,
    }
    notes = {name: value for name, value in notes.items() if value or name == "confidence"}
    record = Record(image.key, Kind.LABELS, Geometry.plain(image.size), arrays, notes)
    return record.with_confidences(joined.confidences if joined else {})


def _windows(model: Labeller, image: Image) -> Windows:
    pairs = product(*map(model.window_spans, image.size))
    return [((down.given, across.given), (down.seen, across.seen)) for down, across in pairs]


def _label_window(model: Labeller, probabilities: bool, crop: Callable[[], Image]) -> Record:
    return _whole(model, probabilities, crop())
