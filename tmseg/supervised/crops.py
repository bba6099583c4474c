"""The varied crops that the head is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.patchwork import PATCHES, patchwork
from tmseg.supervised.scale import by_fours
from tmseg.supervised.task import Targets

SIDE = 64
_MOST_CENTRES = 2000
# The share of crops that are turned by any angle and stretched, which also blurs them.
_TURNED, _ZOOM = 0.5, 0.3
# How far the exposure varies: in all bands, in each band alone, and about the crop's mean.
_GAIN, _TINT, _CONTRAST, _OFFSET = 0.3, 0.15, 0.4, 0.2
# The shares of crops that get held-out maps, and that treat all classes as equally common.
_UNSEEN, _EVEN = 0.25, 0.5
# With little labelled, most of the read-out's mistakes go unseen. Up to this share of crops then
# get the maps of another place, so that plain pixels can overrule it.
_MISPLACED = 0.5
# Where a pixel's own values tell its class, as many become patchworks, and exposure varies less.
_PATCH_REACH, _CALMING = 4, 1.4


class Sheet(NamedTuple):
    """A working copy, its targets, and the read-out's maps of it at their own size."""

    bands: np.ndarray
    targets: Targets
    # From read-outs that were fitted without each part, and from the whole one.
    maps: tuple[np.ndarray, np.ndarray]


class Crop(NamedTuple):
    bands: np.ndarray
    maps: np.ndarray
    labels: np.ndarray
    extra: np.ndarray | None


@dataclass(frozen=True)
class Crops:
    sheets: Sequence[Sheet]
    spread: np.ndarray  # Of each band.
    centres: list[np.ndarray]  # For each class that has pixels, (n, 3): sheet, row and column.
    shares: np.ndarray  # How often each of those classes is the centre of a crop.
    misplaced: float
    patched: float  # The share of crops whose void is filled with a patchwork.

    @classmethod
    def of(cls, sheets: Sequence[Sheet], spread: np.ndarray, by_pixel: bool = False) -> "Crops":
        centres, sizes = dict[int, list[np.ndarray]](), dict[int, int]()
        for number, sheet in enumerate(sheets):
            labels = sheet.targets.labels
            for each in np.flatnonzero(np.bincount(labels[labels != VOID])).tolist():
                places = np.flatnonzero(labels == each)
                sizes[each] = sizes.get(each, 0) + len(places)
                chosen = places[np.linspace(0, len(places) - 1, _MOST_CENTRES).astype(int)]
                found = np.full(len(chosen), number), *np.divmod(chosen, labels.shape[1])
                centres.setdefault(each, []).append(np.column_stack(found).astype(np.int32))
        areas = np.array(list(sizes.values()))
        shares = (1 - _EVEN) * areas / areas.sum() + _EVEN / len(areas)
        labelled = areas.sum() / sum(sheet.targets.labels.size for sheet in sheets)
        misplaced = float(_MISPLACED * (1 - labelled) ** 4)
        if sheets[0].targets.extra is not None:  # Only the read-out sees into a large object.
            misplaced = 0
        joined = list(map(np.concatenate, centres.values()))
        return cls(sheets, spread, joined, shares, misplaced, misplaced * by_pixel)

    def draw(self, random: np.random.Generator) -> Crop:
        sheet, place = self._placed(random)
        bands, (labels, extra), _ = sheet
        is_misplaced = random.random() < self.misplaced
        mapped, on_maps = self._placed(random) if is_misplaced else (sheet, place)
        # The head must see the read-out's mistakes, but on those alone it learns to inflate.
        maps = mapped.maps[random.random() >= _UNSEEN]
        half = np.array([0, 0, 0.5])  # OpenCV counts from the centre of the first pixel.
        on_maps = (on_maps + half) * len(maps) / len(mapped.bands) - half
        bands = by_fours(partial(_cut, place), bands)
        labels = _cut(place, labels, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        if self.patched and random.random() < self.patched:
            patches = [self._patch(random) for _ in range(PATCHES)]
            bands, labels = patchwork(bands, labels, patches, random)
        return Crop(
            self._exposed(bands, random),
            by_fours(partial(_cut, on_maps), maps),
            labels,
            None if extra is None else by_fours(partial(_cut, place), extra),
        )

    def _patch(self, random: np.random.Generator) -> tuple[int, np.ndarray]:
        """Any class, and its pixels around one of them."""
        number, *centre = random.choice(self.centres[random.integers(len(self.centres))])
        bands, (labels, _), _ = self.sheets[number]
        near = tuple(slice(max(at - _PATCH_REACH, 0), at + _PATCH_REACH + 1) for at in centre)
        kind = labels[tuple(centre)]
        return kind, bands[near][labels[near] == kind]

    def _placed(self, random: np.random.Generator) -> tuple[Sheet, np.ndarray]:
        """A sheet, and the affine map from a crop to a place on it."""
        centres = self.centres[random.choice(len(self.shares), p=self.shares)]
        number, row, column = centres[random.integers(len(centres))]
        centre = np.array([column, row]) + random.integers(-SIDE // 3, SIDE // 3, 2) + 0.5
        turn = np.diag(random.choice([-1.0, 1.0], 2))[random.permutation(2)]
        if random.random() < _TURNED:
            turned = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 90), 1)[:, :2]
            turn = turn @ turned * np.exp(random.uniform(-_ZOOM, _ZOOM, 2))
        corner = centre - turn.sum(axis=1) * (SIDE - 1) / 2
        return self.sheets[number], np.column_stack([turn, corner])

    def _exposed(self, bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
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
