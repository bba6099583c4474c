"""The outlined images that a model of objects is taught from, and random crops of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.captions import captioned
from tmseg.detector.crops import Crop, cut, placement, reexposed, warped
from tmseg.detector.targets import OutlinedImage
from tmseg.supervised.scale import Scale, resized

# The side of a crop: four objects of the working size.
SIDE = 96
# A crop is zoomed by up to this many octaves either way, so that no one size is learnt.
_ZOOM_OCTAVES = 0.6
# The shares of crops that lie round an outlined object, that keep their exposure, that get a
# scale bar, and in which a band that is not needed loses its signal.
_ON_OBJECTS, _AS_EXPOSED, _CAPTIONED, _BLANKED = 0.8, 0.4, 0.03, 0.25
# In a completed lesson, this share of the crops may lie anywhere. The few drawn objects are often
# the oddest, and a model that saw only those would forget the usual ones.
_ANYWHERE = 0.5
# The logarithm of each band's own gain varies by this much, as stains and lamps do.
_TINT = 0.2
# An image is kept with its objects at most this many times the working size.
_KEPT_ZOOM = 1.3
# Where no background was drawn, a ring round each outline counts as background. This is the ring's
# width, as a share of the objects' size.
_RING = 0.2


@dataclass(frozen=True, eq=False)
class Lesson:
    """A teaching image, or a slice of a teaching volume."""

    bands: np.ndarray  # (h, w, bands) float32, stretched
    objects: np.ndarray  # int32 numbers, with 0 for the background and VOID where nothing is known
    size: float  # Of a usual object in it, in its pixels.
    classes: np.ndarray  # int16: in each drawn object the index of its class, and elsewhere VOID

    def shrunk(self, working_size: float) -> "Lesson":
        """The lesson without detail that is finer than any crop needs."""
        scale = Scale(round(8 * self.size / working_size / _KEPT_ZOOM), 8)
        if scale.cell <= scale.patch:
            return self
        objects, classes = scale.nearest(self.objects), scale.nearest(self.classes)
        return Lesson(scale.shrunk(self.bands), objects, self.size * 8 / scale.cell, classes)

    def heightened(self, factor: float) -> "Lesson":
        """The lesson with so many times the rows, as a slice across a stack's planes needs."""
        height = max(round(len(self.objects) * factor), 1)
        rows = ((np.arange(height) + 0.5) * len(self.objects) / height).astype(int)
        bands = resized(self.bands, (height, self.objects.shape[1]))
        return Lesson(bands, self.objects[rows], self.size, self.classes[rows])

    def labels(self, background: int) -> np.ndarray:
        """The index of each pixel's class, or VOID, given that of the background."""
        return np.where(self.ringed() == 0, np.int16(background), self.classes)

    @property
    def is_partial(self) -> bool:
        """Whether most of the image is unlabelled, as when a few objects were outlined."""
        return bool(np.mean(self.objects == VOID) > 0.5)

    def ringed(self) -> np.ndarray:
        """The objects, and in a partial lesson a ring of background round each."""
        if not self.is_partial:
            return self.objects
        away = cv2.distanceTransform(np.uint8(self.objects <= 0), cv2.DIST_L2, 5)
        return np.where((self.objects == VOID) & (away <= _RING * self.size + 1), 0, self.objects)

    def completed(self, found: np.ndarray, is_object: np.ndarray) -> "Lesson":
        """A partial lesson with its void filled from the candidates that a model `found` in it.

        `is_object` says by number which of those to believe. The others stay void, and what lies
        between them is background. Candidates that are drawn already count for nothing.
        """
        drawn = np.bincount(found[self.objects != VOID], minlength=len(is_object))
        is_new = drawn < 0.2 * np.bincount(found.ravel(), minlength=len(is_object))
        is_new[0] = False
        known = np.where(found == 0, 0, self.ringed())
        added = np.where(is_object[found], found + self.objects.max(), VOID)
        filled = np.where(is_new[found], added, known)
        return replace(
            self, objects=np.where(self.objects == VOID, filled, self.objects).astype("i4")
        )


class ObjectCrop(NamedTuple):
    """A square to train on, with each pixel's class and the read-out's maps of it."""

    crop: Crop
    labels: np.ndarray
    maps: np.ndarray


class ObjectCrops:
    """Draws random crops from lessons."""

    def __init__(
        self,
        lessons: Sequence[Lesson],
        drawn: Sequence[Lesson],
        readout_maps: Sequence[np.ndarray],
        working_size: float,
        spare_bands: Sequence[int],
    ) -> None:
        """`lessons` are the `drawn` ones after any completing, and crops favour what was drawn.

        `readout_maps` are a read-out's maps of each, at the lesson's size, or zeros of one pixel.
        """
        self.lessons, self.readout_maps, self.spare_bands = lessons, readout_maps, spare_bands
        self.zooms = [working_size / each.size for each in lessons]
        self.images = [OutlinedImage.of(each.bands, each.objects) for each in lessons]
        self.places = [_places_in(each) for each in drawn]
        pairs = enumerate(zip(lessons, drawn))
        self.completed_places = {n: _places_in(new) for n, (new, old) in pairs if new is not old}
        counts = np.sqrt([len(objects) + (len(known) > 0) for objects, known in self.places])
        self.shares = counts / counts.sum()

    def draw(self, random: np.random.Generator) -> ObjectCrop:
        """A random crop, turned, zoomed and exposed anew."""
        number = random.choice(len(self.shares), p=self.shares)
        image, (objects, known) = self.images[number], self.places[number]
        if number in self.completed_places and random.random() < _ANYWHERE:
            objects, known = self.completed_places[number]
        zoom = self.zooms[number] * 2 ** random.uniform(-_ZOOM_OCTAVES, _ZOOM_OCTAVES)
        pixel = random.choice(objects if len(objects) and random.random() < _ON_OBJECTS else known)
        row, column = divmod(pixel, image.objects.shape[1])
        centre = np.array([column, row]) + random.uniform(-0.3, 0.3, 2) * SIDE / zoom
        place = placement(centre, zoom, SIDE, random)
        crop = cut(image, place, SIDE)
        bands = crop.bands
        if self.spare_bands and random.random() < _BLANKED:
            _blank(bands[..., random.choice(self.spare_bands)], image, place, random)
        if np.ptp(bands[::8, ::8], axis=2).any():  # A grey picture stays grey.
            bands = bands * np.exp(random.uniform(-_TINT, _TINT, bands.shape[2]), dtype="f4")
        crop = crop._replace(
            bands=bands if random.random() < _AS_EXPOSED else reexposed(bands, random)
        )
        crop = captioned(crop, random) if random.random() < _CAPTIONED else crop
        labels = warped(self.lessons[number].classes, place, SIDE, exact=True)
        return ObjectCrop(crop, labels, warped(self.readout_maps[number], place, SIDE))


def _places_in(lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
    """A pixel of each object, and a sample of all the labelled pixels, as flat indices."""
    numbers, firsts = np.unique(lesson.objects, return_index=True)
    known = np.flatnonzero(lesson.objects != VOID)
    return firsts[numbers > 0], known[:: len(known) // 997 + 1]


def _blank(
    band: np.ndarray, image: OutlinedImage, place: np.ndarray, random: np.random.Generator
) -> None:
    """Take a band's signal out of a crop: out of some of its objects, or out of all of it."""
    objects = warped(image.objects, place, SIDE, exact=True).clip(0)
    ground = band[objects == 0] if (objects == 0).any() else band
    level, noise = np.median(ground), np.median(np.abs(np.diff(band)))
    lacking = random.random(len(image.areas)) < random.choice([0.5, 1])
    lacking[0] = False
    share = cv2.blur(cv2.dilate(lacking[objects].astype(np.float32), np.ones((7, 7))), (3, 3))
    if random.random() < 0.3:  # An empty channel, whose noise was stretched.
        share, level, noise = 1, random.uniform(0, 0.5), random.uniform(0, 0.15)
    band += share * (random.normal(level, noise, band.shape) - band)
