"""Dividing the truth into folds, one of which is held out to test the model."""

from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.model import Model
from tmseg.supervised.task import Example

# A fifth of the truth is held out: with the usual five teaching images, one of them.
FOLDS = 5
# With fewer images than this, parts of images are held out.
FEWEST_IMAGES = 3
# Such an image is cut into this many blocks each way, so that every fold can get one.
_BLOCKS = 3


class HeldOut(NamedTuple):
    """An example, and its maps from a model that had not seen these `labels` of it."""

    example: Example
    maps: np.ndarray
    labels: np.ndarray
    # If these labels helped to choose the model's parts, `maps` would flatter it. These maps are
    # then scored instead. See `choosing.py`.
    fair_maps: np.ndarray | None = None


class FitResult(NamedTuple):
    """A fitted model, and what is needed to tell how good it is."""

    model: Model
    held_out: list[HeldOut]
    held_shares: np.ndarray  # The share of each class's labelled pixels that was held out.


def folds_of(shares: np.ndarray, number: int, images: int) -> np.ndarray:
    """Each token's fold, or VOID, from the (rows, columns, classes) shares of one image.

    `number` is the image's place among so many `images`. Usually a whole image goes into one fold.
    With few images, each is divided into connected pieces of truth, none larger than a ninth of the
    image, and those are dealt out to the folds class by class.
    """
    if images >= FEWEST_IMAGES or not shares.any():
        return np.where(shares.any(axis=2), number % FOLDS, VOID)
    count, pieces = cv2.connectedComponents(shares.any(axis=2).astype(np.uint8))
    down, across = (np.arange(length) * _BLOCKS // length for length in pieces.shape)
    places = (pieces + count * (down[:, None] * _BLOCKS + across))[pieces > 0]
    parts = np.unique(places, return_inverse=True)[1]
    sizes = np.column_stack([np.bincount(parts, each) for each in shares[pieces > 0].T])
    order = np.argsort((sizes / (sizes.sum(axis=0) + 1e-9)).argmax(axis=1), kind="stable")
    folds = np.full(pieces.shape, VOID)
    folds[pieces > 0] = (np.argsort(order)[parts] + number) % FOLDS
    return folds


def labels_within(example: Example, tokens: np.ndarray) -> np.ndarray:
    """The example's labels where the boolean grid `tokens` is true, and VOID elsewhere."""
    patch = example.embedded.scale.patch
    return np.where(tokens.repeat(patch, 0).repeat(patch, 1), example.targets.labels, VOID)


def fold_to_test(sizes: np.ndarray) -> int | None:
    """The fold whose share of every class is nearest to fair, or None if there is only one fold.

    `sizes` is (folds, classes): how much of each class is labelled in each fold.
    """
    shares = sizes[:, sizes.any(axis=0)] / sizes.sum(axis=0)[sizes.any(axis=0)]
    used = sizes.any(axis=1)
    misfit = np.abs(np.sqrt(shares) - used.sum() ** -0.5).sum(axis=1)
    return int(np.where(used, misfit, np.inf).argmin()) if used.sum() > 1 else None


def class_counts(true: np.ndarray, found: np.ndarray, classes: int) -> np.ndarray:
    """(3, classes): the pixels that are right, those that are true, and those that were found."""
    return np.stack([np.bincount(n, minlength=classes) for n in (true[true == found], true, found)])
