"""Applying a model of objects: measuring their size, and finding them in a plane or a volume.

The network sees a zoomed "working copy" of an image. A `Scale` shrinks `cell` pixels of the image
to `patch` working pixels, so `scale.magnified(2)`, for objects twice as large, halves the zoom.
Images here are "stretched" to black at 0 and white at 1, and "bodies" are objects in 3-D.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tmseg.detector.decoding import Candidates, at_image_size
from tmseg.detector.network import adapted, shipped
from tmseg.detector.targets import size_to_zoom_to
from tmseg.maps.splitting import only
from tmseg.parallel.cores import side_by_side
from tmseg.supervised.magnification import WindowReader
from tmseg.supervised.model import Model
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.object_task import BODY_SIZE, ObjectTask
from tmseg.supervised.scale import Scale, resized
from tmseg.supervised.task import Prediction

# Bands that are already stretched pass through a head with this exposure unchanged.
_BLACK_AND_WHITE = np.array([[0], [1]], np.float32)
# The size is measured on at most this side of working pixels. Of a larger image, that many pixels
# are taken from these places, as shares of its height and width.
_SAMPLE_SIDE, _PLACES = 840, ((0.5, 0.5), (0.27, 0.3), (0.73, 0.7))
# A coarse look covers more of the image, so each plane's sample is also limited to a square with
# this side, in the image's own pixels. A gigapixel takes 1.5 GB with the limit, and 4.5 GB without.
_MOST_SAMPLED = 4500
# A look is taken at each of so many halvings of the zoom, while the image keeps this many tokens.
_HALVINGS, _FEWEST_TOKENS = 4, 6
# Objects within this many octaves of the working size are not looked at again.
_NEAR_ENOUGH = 0.4
# A coarser look is asked about objects that are at least this wide in it.
_LARGE = 18
# A look is sure if its mean confidence is above this. Below it, the look's score is cut in
# proportion. A taught model that is sure at the taught zoom is not tried at coarser ones.
_SURE = 0.8
# In a volume every second slice is labelled, and no view's log-odds count for more than this.
_SLICE_STEP, _SUREST = 2, 5


class Look(NamedTuple):
    """What a model sees in an image at one scale."""

    prediction: Prediction
    candidates: Candidates

    @classmethod
    def at(cls, model: Model, image: np.ndarray, scale: Scale) -> "Look":
        """One pass over stretched (H, W, bands) floats."""
        prediction = model.predict(image, scale)
        return cls(prediction, task_of(model).candidates(prediction.maps))

    @classmethod
    def at_several_zooms(cls, model: Model, image: np.ndarray, scale: Scale) -> "Look":
        """The look at this scale, with objects that are too large for it taken from others."""
        return cls.at(model, image, scale).with_large_objects(model, image)

    def with_large_objects(self, model: Model, image: np.ndarray, halvings: int = 2) -> "Look":
        """This look, with each large object taken from half the zoom, if it is surer there."""
        (maps, embedded), fine = self
        if not halvings or model.readout is not None or fine.sizes.max() < 2 * _LARGE:
            return self
        coarser = Look.at(model, image, embedded.scale.magnified(2))
        (coarse_maps, _), coarse = coarser.with_large_objects(model, image, halvings - 1)
        here = np.s_[: maps.shape[0], : maps.shape[1]]
        numbers = coarse.objects.repeat(2, axis=0).repeat(2, axis=1)[here]

        def mean(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(numbers.ravel(), values.ravel(), len(coarse.areas))
            return sums / np.bincount(numbers.ravel(), None, len(coarse.areas)).clip(1)

        # A dish or a well is a sure object from afar, but from nearby it is mostly background.
        wins = (coarse.sizes >= _LARGE) & (mean(fine.objects > 0) > 0.5)
        wins &= coarse.confidences > mean(fine.confidences[fine.objects])
        if not wins.any():
            return self
        enlarged = resized(coarse_maps, (2 * len(coarse_maps), 2 * coarse_maps.shape[1]))[here]
        maps = np.where(wins[numbers][..., None], enlarged, maps)
        return Look(Prediction(maps, embedded), task_of(model).candidates(maps))


class FoundObjects(NamedTuple):
    """The objects of a plane or a volume, on its own grid."""

    labels: np.ndarray  # Indices of classes.
    objects: np.ndarray
    confidences: dict[int, float]  # By number.
    mean_confidence: float  # That of `Candidates`.


def task_of(model: Model) -> ObjectTask:
    """The task of a model that must be one of objects."""
    assert isinstance(model.task, ObjectTask)
    return model.task


def untaught(task: ObjectTask, bands: int = 3, seen_band: int | None = None) -> Model:
    """The shipped network as a model for this task and so many bands. It may see only one."""
    exposure = np.repeat(_BLACK_AND_WHITE, bands, axis=1)
    head = NetworkHead(exposure, adapted(bands, len(task.gains), task.shipped_outputs, seen_band))
    return Model(task, head=head, scale=task.scale_for(task.working_size))


def is_untaught(model: Model) -> bool:
    """Whether the model's network is still the shipped one, judged by a layer inside it."""
    head = model.head
    return isinstance(head, NetworkHead) and np.array_equal(
        head.network.weights[1], shipped().weights[1]
    )


def look_for_size(
    model: Model, images: Sequence[WindowReader], start: Scale
) -> tuple[Scale, list[Look]]:
    """The scale that suits the objects in these planes, and the looks taken at it.

    The planes are looked at from the `start` scale, and from coarser ones in case their objects
    are far larger. The look with the best score tells the size, and is repeated at that size.
    """
    task = task_of(model)

    @cache
    def looks_at(scale: Scale) -> list[Look]:
        side = min(_SAMPLE_SIDE * scale.cell / scale.patch / len(images) ** 0.5, _MOST_SAMPLED)
        return [Look.at(model, part, scale) for each in images for part in _sampled(each, side)]

    # A read-out's tokens are costly, and mean something only near the size that was taught.
    is_taught = model.familiarity is not None
    is_sure = is_taught and all(each.candidates.is_sure(_SURE) for each in looks_at(start))
    halvings = 0 if is_sure or model.readout is not None else _HALVINGS
    coarser = (start.magnified(2**n) for n in range(1, halvings + 1))
    rivals = [each for each in coarser if min(each.grid(images[0].size)) >= _FEWEST_TOKENS]
    scale = max([start, *rivals], key=lambda each: _scale_score(looks_at(each)))
    for _ in range(2):
        suited = task.scale_for(_size_in(looks_at(scale), task) * scale.cell / scale.patch)
        if abs(np.log2(suited.cell / scale.cell)) <= _NEAR_ENOUGH:
            break
        scale = suited
    return scale, looks_at(scale)


def _sampled(image: WindowReader, side: float) -> list[np.ndarray]:
    """The whole image if it has at most `side` squared pixels, and otherwise that many of them."""
    if image.size[0] * image.size[1] <= side**2:
        return [image.around((0, 0), image.size)]
    return [image.around(place, [side / len(_PLACES) ** 0.5] * 2) for place in _PLACES]


def _scale_score(looks: list[Look]) -> float:
    """How much was found for each pixel seen: the sum of confidence cubed, times root diameter.

    By number, the details inside large objects would win. By area, a dish or a clump would.
    """
    scale = looks[0].prediction.embedded.scale
    # From afar, an empty field with dark corners looks like one object that fills it.
    if any(each.areas.max() > each.objects.size / 2 for _, each in looks):
        return 0
    # At too fine a zoom, noise looks like many doubtful objects. Together they could outscore the
    # true ones, so a look that is unsure on the whole counts for less.
    total = sum(
        each.confidences**3 @ each.areas**0.25 * min(each.mean_confidence / _SURE, 1)
        for _, each in looks
    )
    total *= (scale.cell / scale.patch) ** 0.5
    return total / sum(np.prod(each.embedded.size) for each, _ in looks)


def _size_in(looks: list[Look], task: ObjectTask) -> float:
    """The `size_to_zoom_to` of the sure objects, in working pixels. With none, the working size."""
    sizes = np.concatenate([each.sizes for _, each in looks])
    areas = np.concatenate([each.areas for _, each in looks])
    confidences = np.concatenate([each.confidences for _, each in looks])
    weights = confidences**3 * (confidences > task.least_confidence)
    return size_to_zoom_to(sizes, areas, weights) if weights.any() else task.working_size


def best_look(model: Model, image: np.ndarray, start: Scale) -> Look:
    """The look at a whole stretched image, at the scale that `look_for_size` finds."""
    scale, looks = look_for_size(model, [WindowReader(image.shape[:2], image.__getitem__)], start)
    look = looks[0] if len(looks) == 1 else Look.at(model, image, scale)
    return look.with_large_objects(model, image)


def objects_in(model: Model, look: Look) -> FoundObjects:
    """The sure candidates of a look, at the image's size."""
    task, (maps, embedded) = task_of(model), look.prediction
    pixel_area = (embedded.scale.cell / embedded.scale.patch) ** 2
    return _sure_ones(task, maps, look.candidates, task.outlined(*look), pixel_area)


def _sure_ones(
    task: ObjectTask,
    maps: np.ndarray,
    candidates: Candidates,
    numbers: np.ndarray,
    pixel_area: float,
) -> FoundObjects:
    """`numbers` are the candidates' on the image, of which a working pixel covers `pixel_area`."""
    # The unsure ones get the class of the background.
    classes, confidences = task.classes_of(maps, candidates), candidates.confidences
    # The working copy was mirrored out to whole tokens, and a mirror image is no object. An object
    # that the edge cuts keeps half of its area or more, and a quarter leaves room for rounding.
    seen = np.bincount(numbers.ravel(), None, len(classes))
    classes[seen <= pixel_area * candidates.areas / 4] = task.background
    kept = classes != task.background
    by_number = dict(enumerate(confidences[kept].tolist(), 1))
    return FoundObjects(
        classes[numbers], only(numbers, kept), by_number, candidates.mean_confidence
    )


def body_zoom(task: ObjectTask, size: float) -> float:
    """The zoom for a volume whose objects are `size` pixels wide."""
    return min(task.working_size, BODY_SIZE) / size


def bodies_in(model: Model, volume: np.ndarray, zooms: Sequence[float]) -> FoundObjects:
    """The bodies in a stretched (Z, Y, X, bands) volume, which `zooms` turn into cubic voxels.

    The model labels slices along each of the three axes, and the mean of its maps is decoded.
    """
    task, cubic = task_of(model), np.maximum(np.rint(volume.shape[:3] * np.array(zooms)), 1)
    shape = cubic.astype(int).tolist()
    nothing = np.zeros((1, 1, len(task.gains)), np.float32)
    total = np.zeros((*shape, len(task.gains)), np.float32)
    for axis in range(3):
        thinned = [-(-side // _SLICE_STEP) if n == axis else side for n, side in enumerate(shape)]
        slices = np.moveaxis(resampled(volume, thinned), axis, 0)
        maps = np.stack([*side_by_side(lambda each: model.refine(each, nothing), slices)])
        total += resampled(np.moveaxis(maps.clip(-_SUREST, _SUREST), 0, axis), shape) / 3
    candidates = task.candidates(total)
    inside = resampled(task.object_maps(total)[..., :1], volume.shape[:3])[..., 0] > 0
    nearest = ((np.arange(len(volume)) + 0.5) * shape[0] / len(volume)).astype(int)
    numbers = np.stack(
        [at_image_size(candidates.objects[z], own) for z, own in zip(nearest, inside)]
    )
    return _sure_ones(task, total, candidates, numbers, 1 / np.prod(zooms))


def resampled(volume: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(Z, Y, X, channels) floats at another shape, averaged or interpolated along each axis."""
    for axis in np.argsort(np.divide(shape, volume.shape[:3])).tolist():
        rows = np.moveaxis(volume, axis, 0)
        flat = rows.reshape(len(rows), -1, 1)
        flat = resized(flat, (shape[axis], flat.shape[1]))
        volume = np.moveaxis(flat.reshape(-1, *rows.shape[1:]), 0, axis)
    return volume
