"""The varied crops that the head is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.raster import by_fours
from tmseg.core.records import VOID
from tmseg.supervised.band_use import blanked
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.patchwork import PATCHES, patchwork
from tmseg.supervised.scale import resized

# The ranges and shares below were tuned on the sets in docs/learn.md.
# A crop is a little wider than the head's reach, and small enough for the processor's cache.
SIDE = 64
# Crops are centred on this many pixels of each class in each image, which bounds their list.
_MOST_CENTRES = 2000
# This share of crops is turned by any angle, and stretched by up to exp(_ZOOM). Resampling blurs
# them, so the others are only flipped and turned by right angles.
_TURNED, _ZOOM = 0.5, 0.3
# How far the exposure varies: the log gain of all bands, that of each band alone, the log contrast
# about the crop's mean, and an offset in units of the band's spread.
_GAIN, _TINT, _CONTRAST, _OFFSET = 0.3, 0.15, 0.4, 0.2
# This share of crops gets maps from a read-out that has not seen them. The head must see the
# read-out's mistakes, but from such maps alone it learns to inflate the classes.
_UNSEEN = 0.25
# This share of crops is centred on all classes equally often, so that rare ones are learnt.
_EVEN = 0.5
# With little labelled, most of the read-out's mistakes go unseen. Up to this share of crops then
# gets the maps of another place, so that the head learns when the pixels should overrule them.
_MISPLACED = 0.5
# Where the plan says so, this share of crops has one band blank. The read-out may fail without
# that band, so these crops get the maps of another place.
BLANKED = 0.25
# Where a pixel's own bands tell its class, this share of crops is all of one class. The shipped
# network goes by local contrast, and would otherwise find shapes in the grain of a plain tile.
# Their grain is from 1 to 16 pixels wide. Their class goes by area: a tile that is all crack shows
# something that never occurs, and cost cracks .04 of IoU.
_PLAIN = 0.1
# A patchwork takes a class's pixels from within this distance of one of them.
_PATCH_REACH = 4
# Patchworks rely on the bands' own values, so the exposure varies less by this times their share.
_CALMING = 1.4


class TrainingImage(NamedTuple):
    """A working copy, its labels, and the read-out's maps of it at their own size."""

    bands: np.ndarray
    labels: np.ndarray
    # First from read-outs that had not seen the tokens, then from the one fitted on everything.
    maps: tuple[np.ndarray, np.ndarray]

    def labels_at(self, shape: Sequence[int]) -> np.ndarray:
        """The labels at another height and width, such as the maps'."""
        return cv2.resize(self.labels, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)

    def without_maps(self) -> "TrainingImage":
        """The image as a model with no read-out sees it: its maps are all 0."""
        return self._replace(maps=(np.zeros_like(self.maps[0]),) * 2)


class Crop(NamedTuple):
    """A square of `SIDE` pixels: the head's inputs, and its targets."""

    bands: np.ndarray
    maps: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class CropSampler:
    """Draws random crops from the training images."""

    images: Sequence[TrainingImage]
    spread: np.ndarray  # The standard deviation of each band.
    centres: list[np.ndarray]  # For each class that has pixels, (n, 3): image, row and column.
    areas: np.ndarray  # The share of the labelled pixels that each of those classes has.
    misplaced: float  # The share of crops that get the maps of another place.
    patched: float  # The share of crops whose void is filled with a patchwork.
    plain: float = 0  # The share of crops that are all of one class.
    blanked: float = 0  # The share of crops in which one band is blank.

    @classmethod
    def of(cls, images: Sequence[TrainingImage], with_patchwork: bool = False) -> "CropSampler":
        """A sampler for these images. The less of them is labelled, the more maps it misplaces."""
        centres, sizes = dict[int, list[np.ndarray]](), dict[int, int]()
        for number, image in enumerate(images):
            labels = image.labels
            for each in np.flatnonzero(np.bincount(labels[labels != VOID])).tolist():
                places = np.flatnonzero(labels == each)
                sizes[each] = sizes.get(each, 0) + len(places)
                chosen = places[np.linspace(0, len(places) - 1, _MOST_CENTRES).astype(int)]
                found = np.full(len(chosen), number), *np.divmod(chosen, labels.shape[1])
                centres.setdefault(each, []).append(np.column_stack(found).astype(np.int32))
        areas = np.array(list(sizes.values()))
        labelled = areas.sum() / sum(image.labels.size for image in images)
        misplaced = float(_MISPLACED * (1 - labelled) ** 4)
        spread = np.concatenate([sample_of(image.bands) for image in images]).std(axis=0)
        joined = list(map(np.concatenate, centres.values()))
        return cls(
            images,
            spread,
            joined,
            areas / areas.sum(),
            misplaced,
            misplaced * with_patchwork,
            _PLAIN * with_patchwork,
        )

    def draw(self, random: np.random.Generator) -> Crop:
        """A random crop, turned, stretched and exposed anew."""
        image, place = self._placed(random)
        bands, labels, _ = image
        lacks_band = self.blanked and random.random() < self.blanked
        is_plain = self.plain and random.random() < self.plain
        is_misplaced = random.random() < self.misplaced or lacks_band or is_plain
        mapped, on_maps = self._placed(random) if is_misplaced else (image, place)
        maps = mapped.maps[random.random() >= _UNSEEN]
        half = np.array([0, 0, 0.5])  # OpenCV counts from the centre of the first pixel.
        on_maps = (on_maps + half) * len(maps) / len(mapped.bands) - half
        bands = by_fours(partial(_cut, place), bands)
        labels = _cut(place, labels, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        if is_plain:
            kind, pixels = self._patch(random, _PATCH_REACH << int(random.integers(4)), self.areas)
            grains = SIDE >> random.integers(5)
            bands = resized(random.choice(pixels, (grains, grains)), labels.shape)
            labels = np.full_like(labels, kind)
        elif self.patched and random.random() < self.patched:
            patches = [self._patch(random, _PATCH_REACH) for _ in range(PATCHES)]
            bands, labels = patchwork(bands, labels, patches, random)
        if lacks_band:
            bands = blanked(bands, int(random.integers(bands.shape[2])))
        return Crop(self._exposed(bands, random), by_fours(partial(_cut, on_maps), maps), labels)

    def _patch(
        self, random: np.random.Generator, reach: int, odds: np.ndarray | None = None
    ) -> tuple[int, np.ndarray]:
        """A random class, and the bands of its pixels within `reach` of a random one of them."""
        number, *centre = random.choice(self.centres[random.choice(len(self.centres), p=odds)])
        bands, labels, _ = self.images[number]
        near = tuple(slice(max(at - reach, 0), at + reach + 1) for at in centre)
        kind = labels[tuple(centre)]
        return kind, bands[near][labels[near] == kind]

    def _placed(self, random: np.random.Generator) -> tuple[TrainingImage, np.ndarray]:
        """A random image, and the affine map from a crop's pixels to a random place in it."""
        odds = (1 - _EVEN) * self.areas + _EVEN / len(self.areas)
        centres = self.centres[random.choice(len(odds), p=odds)]
        number, row, column = centres[random.integers(len(centres))]
        centre = np.array([column, row]) + random.integers(-SIDE // 3, SIDE // 3, 2) + 0.5
        turn = np.diag(random.choice([-1.0, 1.0], 2))[random.permutation(2)]
        if random.random() < _TURNED:
            turned = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 90), 1)[:, :2]
            turn = turn @ turned * np.exp(random.uniform(-_ZOOM, _ZOOM, 2))
        corner = centre - turn.sum(axis=1) * (SIDE - 1) / 2
        return self.images[number], np.column_stack([turn, corner])

    def _exposed(self, bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The bands with a random gain, tint, contrast and offset."""
        most = 1 - _CALMING * self.patched
        gain, offset, contrast = random.uniform(-most, most, 3).tolist()
        tints = random.uniform(-most, most, len(self.spread))
        gains = np.exp(_GAIN * gain + _TINT * tints, dtype="f4")
        mean = bands[::4, ::4].mean(axis=(0, 1))
        bands = (bands - mean) * np.float32(np.exp(_CONTRAST * contrast)) + mean
        return bands * gains + _OFFSET * offset * self.spread


def _cut(
    place: np.ndarray,
    values: np.ndarray,
    method: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_REFLECT,
) -> np.ndarray:
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, place, (SIDE, SIDE), None, flags, border, VOID)
