"""Comparing an image with those that taught a model, by small patches and with no backbone.

This tells when an image is far from all that was taught. It also tells when another exposure would
bring it near: an image that is only darker then gets the taught exposure back, while one that holds
only background, or only a dark class, already looks like taught patches and is left as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmseg.detector.network import exposure_of
from tmseg.features.clustering import nearest
from tmseg.supervised.stored_arrays import StoredArrays

# The side of a patch, and the patches along each side of an image: a few milliseconds' work.
PATCH, _GRID = 12, 20
# A model keeps so many taught patches, and the black and white of so many taught images.
_KEPT_PATCHES, _KEPT_EXPOSURES = 2000, 6
# Contrast is compared by its logarithm, above a floor of half a level of 8 bits.
_CONTRAST_FLOOR = 1 / 512
# The usual distance counts as at least this, since drawn or repeated images can have none at all.
_LEAST_USUAL = 0.15
# An image is unfamiliar at this many times the usual distance. On nine sets, that named 1 of 140
# images of the taught kind, and from none to all of another kind's: fewer after varied teaching.
_UNFAMILIAR = 4
# Another exposure is tried beyond this many times the usual distance, and is taken if it leaves no
# more than this share of the distance. Levelling the ground must gain as much again.
_DOUBTFUL, _NEARER = 1, 0.7


class Exposure(NamedTuple):
    """A change of each band: less a sloping ground, times a gain, plus an offset."""

    gain: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    slope: np.ndarray | None = None  # (2, bands): the ground's rise down and across the image

    def apply(self, bands: np.ndarray) -> np.ndarray:
        """The changed (..., bands) values, clipped to black and white. A slope needs an image."""
        if self.slope is not None:
            down, across = (np.linspace(-0.5, 0.5, n, dtype="f4")[:, None] for n in bands.shape[:2])
            bands = bands - (down * self.slope[0])[:, None] - across * self.slope[1]
        changed = bands * self.gain
        changed += self.offset
        return changed.clip(0, 1, out=changed)


@dataclass(frozen=True)
class Familiarity:
    """What the teaching images looked like. Their (h, w, bands) values run from about 0 to 1."""

    patches: np.ndarray  # (n, bands + 2): descriptions of patches; see `_described`.
    unit: np.ndarray  # (bands + 2,): the difference in each of those that counts as 1.
    exposures: np.ndarray  # (images, 2, bands): black and white in some of the images.
    usual: float  # The `distance` of a typical teaching image from the others.

    @classmethod
    def fitted(cls, images: Sequence[np.ndarray], apart: bool = False) -> "Familiarity | None":
        """From the teaching images, or None if they are blank. `apart` is as for `exposure_of`."""
        cut = [patches for image in images if len(patches := _patches(image)[0]) > 1]
        if not cut:
            return None
        described, bands = list(map(_described, cut)), images[0].shape[2]
        spread = np.mean([each.reshape(-1, bands).std(axis=0) for each in cut], axis=0)
        spread = spread * bands**0.5 if apart else np.full(bands, spread.mean() * bands**0.5)
        unit = np.array([*spread + _CONTRAST_FLOOR, 1, 1], np.float32)
        # A lone image is compared with itself, half with half.
        groups = described if len(cut) > 1 else [described[0][::2], described[0][1::2]]
        kept = [each[:: len(each) * len(groups) // _KEPT_PATCHES + 1] for each in groups]
        distances = [
            _distance(each / unit, np.vstack(kept[:n] + kept[n + 1 :]) / unit)
            for n, each in enumerate(kept)
        ]
        some = cut[:: (len(cut) - 1) // _KEPT_EXPOSURES + 1]
        exposures = np.stack([exposure_of(each.reshape(-1, bands), apart) for each in some])
        return cls(np.vstack(kept), unit, exposures, max(float(np.median(distances)), _LEAST_USUAL))

    def distance(self, image: np.ndarray) -> float:
        """How far the image's patches lie from the nearest taught ones, in `usual` distances."""
        return self._distance_of(_patches(image)[0])

    def is_unfamiliar(self, image: np.ndarray) -> bool:
        """Whether the image is far from all that was taught."""
        return self.distance(image) > _UNFAMILIAR

    def exposure_for(self, image: np.ndarray, apart: bool, may_level: bool) -> Exposure:
        """The change that makes an unclipped image look clearly more like the taught ones, if any.

        Its black and white are tried at those of each taught image. With `may_level`, so are those
        of the image less a sloping ground.
        """
        patches, places = _patches(image)
        best, least = Exposure(), self._distance_of(patches)
        for level in (False, True)[: 1 + may_level]:
            if least <= _DOUBTFUL:
                break
            slope = _slope(patches, places) if level else None
            levelled = patches if slope is None else patches - (places @ slope)[:, None, None]
            black, white = exposure_of(levelled.reshape(-1, image.shape[2]), apart)
            tried = []
            for low, high in self.exposures:
                gain = np.divide(high - low, white - black, np.ones_like(low), where=white > black)
                change = Exposure(gain, low - gain * black)
                tried.append((self._distance_of(change.apply(levelled)), change))
            distance, change = min(tried, key=lambda each: each[0])
            if distance < _NEARER * least:
                best, least = change._replace(slope=slope), distance
        return best

    def _distance_of(self, patches: np.ndarray) -> float:
        if not len(patches):
            return 0
        return _distance(_described(patches) / self.unit, self.patches / self.unit) / self.usual

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of it, by name."""
        return {f"familiar_{name}": np.asarray(value, "f4") for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, stored: StoredArrays, bands: int) -> "Familiarity":
        """The inverse of `arrays`."""
        count, images = (
            max(len(stored.arrays[f"familiar_{n}"]), 1) for n in ("patches", "exposures")
        )
        return cls(
            stored.checked("familiar_patches", count, bands + 2),
            stored.checked("familiar_unit", bands + 2, low=1e-6),
            stored.checked("familiar_exposures", images, 2, bands),
            stored.checked("familiar_usual", low=1e-6).item(),
        )


def _patches(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, PATCH, PATCH, bands) patches spread over the image, and their places from -.5 to .5.

    Patches of one value are left out. They are fills, such as those of transparent pixels.
    """
    room = np.maximum(np.array(image.shape[:2]) - PATCH + 1, 0)
    tops, lefts = (np.linspace(0, n - 1, min(_GRID, -(-2 * n // PATCH))).astype(int) for n in room)
    rows, columns = ((each[:, None] + np.arange(PATCH)).ravel() for each in (tops, lefts))
    patches = image[np.ix_(rows, columns)].reshape(
        len(tops), PATCH, len(lefts), PATCH, image.shape[2]
    )
    patches = patches.swapaxes(1, 2).reshape(-1, PATCH, PATCH, image.shape[2])
    corners = np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)
    varies = (patches != patches[:, :1, :1]).any(axis=(1, 2, 3))
    return patches[varies], ((corners[varies] + PATCH / 2) / image.shape[:2] - 0.5).astype("f4")


def _described(patches: np.ndarray) -> np.ndarray:
    """For each patch: its bands' means, and the logarithms of its fine and its whole contrast."""
    means = patches.mean(axis=(1, 2))
    fine = np.abs(np.diff(patches, axis=1)).mean(axis=(1, 2, 3))
    whole = np.abs(patches - means[:, None, None]).mean(axis=(1, 2, 3))
    return np.column_stack([means, *np.log(np.stack([fine, whole]) + np.float32(_CONTRAST_FLOOR))])


def _distance(points: np.ndarray, known: np.ndarray) -> float:
    """The mean distance from a point to the nearest known one."""
    return float(np.linalg.norm(points - known[nearest(points, known)], axis=1).mean())


def _slope(patches: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(2, bands): a plane through the ground, which is the half of the patches that fits best."""
    means, design = patches.mean(axis=(1, 2)), np.column_stack([places, np.ones(len(places), "f4")])
    ground = np.ones(len(means), bool)
    for _ in range(4):
        plane = np.linalg.lstsq(design[ground], means[ground])[0]
        misfit = np.abs(design @ plane - means).sum(axis=1)
        ground = misfit <= np.median(misfit)
    return plane[:2]
