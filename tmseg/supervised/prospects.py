"""What a head could add to the read-out, measured before any head is trained.

A read-out makes two kinds of error. Some detail is too fine for its tokens, and a head can draw
that. The other errors are of meaning, such as a kind of flaw that it has not seen. A head that is
taught from a few images only learns those images by heart, unless a pixel's bands give its class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.features.clustering import nearest
from tmseg.maps.iou import iou
from tmseg.supervised.crops import TrainingImage
from tmseg.supervised.holdout import class_counts
from tmseg.supervised.readout import FINER
from tmseg.supervised.scale import resized

# The test of the bands reads so many pixels, and compares so many of them: enough for an accuracy
# within .01.
_MOST_READ, _SAMPLED = 100_000, 3000
# A head is worth training if it could mend this share of the read-out's errors, or if the read-out
# is right this often, so that the head learns to follow it and only redraws its borders. Both were
# set on the sets in docs/learn.md.
_LEAST_MENDABLE, _TRUSTED = 0.2, 0.8


class Prospects(NamedTuple):
    """Measurements on the teaching images, by read-outs that had not seen them."""

    # The share of the read-out's lost IoU that even perfect tokens would lose, for their size.
    too_fine: float
    # With every class counting the same: how often a pixel's class is that of the most alike pixel
    # in another fold, and how often the read-out is right about the same pixels.
    by_bands: float
    by_readout: float

    @classmethod
    def of(cls, images: Sequence[TrainingImage], folds: Sequence[np.ndarray]) -> "Prospects":
        """Measure the images, given the fold of each of their tokens."""
        return cls(_share_too_fine(images), *_accuracies(images, folds))

    @property
    def bands_tell_the_class(self) -> bool:
        """Whether a pixel's own bands tell its class at least as well as the read-out does."""
        return self.by_bands >= self.by_readout

    @property
    def are_worth_a_head(self) -> bool:
        """Whether a head is likely to do better than borders by colour."""
        return self.mendable >= _LEAST_MENDABLE or self.by_readout >= _TRUSTED

    @property
    def mendable(self) -> float:
        """Roughly, the share of the read-out's errors that a head could mend.

        It can draw fine detail as far as the bands show the classes. Where the bands are the
        better guide, it can mend errors of meaning too.
        """
        if not self.bands_tell_the_class:
            return self.too_fine * self.by_bands / self.by_readout
        return self.too_fine + (self.by_bands - self.by_readout) / max(1 - self.by_readout, 1e-6)


def _share_too_fine(images: Sequence[TrainingImage]) -> float:
    classes = images[0].maps[0].shape[2]
    counts = np.zeros((2, 3, classes))
    for image in images:
        maps = image.maps[0]
        true = image.labels_at(maps.shape)
        shares = (true[..., None] == np.arange(classes)).astype(np.float32)
        tokens = resized(shares, (len(true) // FINER, true.shape[1] // FINER))
        known = true != VOID
        for own, found in zip(counts, (resized(tokens, true.shape), maps)):
            own += class_counts(true[known], found[known].argmax(axis=1), classes)
    by_size, in_all = (1 - iou(*each[:, each[1] > 0]).mean() for each in counts)
    return float(by_size / in_all) if by_size < in_all else 1.0


def _accuracies(
    images: Sequence[TrainingImage], folds: Sequence[np.ndarray]
) -> tuple[float, float]:
    """`by_bands` and `by_readout`. A single fold can test nothing, and the read-out is believed."""
    parts = []
    for (pixels, true, (maps, _)), own_folds in zip(images, folds):
        known = np.flatnonzero(true != VOID)
        every = len(known) * len(images) // _MOST_READ + 1
        places = np.array(np.unravel_index(known[::every], true.shape))
        coarse = (each[tuple(places * len(each) // len(true))] for each in (own_folds, maps))
        parts.append((pixels[tuple(places)], true[tuple(places)], *coarse))
    pixels, true, fold, maps = map(np.concatenate, zip(*parts))
    each_class = [np.flatnonzero(true == each) for each in np.unique(true)]
    some = np.concatenate([p[:: len(p) * len(each_class) // _SAMPLED + 1] for p in each_class])
    pixels, true, fold = pixels[some] / (pixels[some].std(axis=0) + 1e-6), true[some], fold[some]
    if len(np.unique(fold)) < 2:
        return 0.5, 1
    alike = np.empty_like(true)
    for held in fold == np.unique(fold)[:, None]:
        alike[held] = true[~held][nearest(pixels[held], pixels[~held])]
    weights = 1 / np.bincount(true)[true]
    by_bands, by_readout = (
        float(np.average(found == true, weights=weights))
        for found in (alike, maps[some].argmax(axis=1))
    )
    return by_bands, by_readout
