"""Which of an image's bands a model depends on."""

from collections.abc import Callable, Sequence

import numpy as np

from tmseg.maps.iou import iou
from tmseg.supervised.holdout import class_counts

# A blank band lies at this quantile of its values, as a channel does where its marker is absent.
_BLANK_QUANTILE = 0.05


def blanked(bands: np.ndarray, band: int) -> np.ndarray:
    """A copy of the (h, w, bands) image in which one band shows nothing."""
    copy = bands.copy()
    copy[..., band] = np.quantile(bands[..., band], _BLANK_QUANTILE)
    return copy


def band_dependence(
    label: Callable[[np.ndarray], np.ndarray], images: Sequence[np.ndarray]
) -> np.ndarray:
    """For each band, from 0 to 1, how much of a model's result changes if that band is blank.

    `label` gives the (h, w) indices of classes for an image. The figure is 1 less the mean IoU
    between its labels with and without the band.
    """
    whole = np.concatenate([label(image) for image in images], axis=None).astype(int)
    changes = []
    for band in range(images[0].shape[2]):
        found = np.concatenate([label(blanked(image, band)) for image in images], axis=None)
        counts = class_counts(whole, found.astype(int), int(max(whole.max(), found.max())) + 1)
        changes.append(1 - iou(*counts[:, counts[1] > 0]).mean())
    return np.array(changes)
