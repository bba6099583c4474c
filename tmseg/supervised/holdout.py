"""Dividing the truth into folds, and scoring what was held out."""

from typing import NamedTuple

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.task import Example

FOLDS = 5
# With fewer images than this, parts of images are held out.
FEWEST_IMAGES = 3
_BLOCKS = 3


class HeldOut(NamedTuple):
    """An example, and its maps from a model that had not seen these `labels` of it."""

    example: Example
    maps: np.ndarray
    labels: np.ndarray


def folds_of_parts(shares: np.ndarray, first: int) -> np.ndarray:
    """Each token's fold, or VOID. A part is a piece of truth, within a ninth of the image.

    `shares` is (rows, columns, classes). Parts are dealt out by their rarest class.
    """
    count, pieces = cv2.connectedComponents(shares.any(axis=2).astype(np.uint8))
    down, across = (np.arange(length) * _BLOCKS // length for length in pieces.shape)
    places = (pieces + count * (down[:, None] * _BLOCKS + across))[pieces > 0]
    parts = np.unique(places, return_inverse=True)[1]
    sizes = np.column_stack([np.bincount(parts, each) for each in shares[pieces > 0].T])
    order = np.argsort((sizes / (sizes.sum(axis=0) + 1e-9)).argmax(axis=1), kind="stable")
    folds = np.full(pieces.shape, VOID)
    folds[pieces > 0] = (np.argsort(order)[parts] + first) % FOLDS
    return folds


def fold_to_test(sizes: np.ndarray) -> int | None:
    """Of (folds, classes) pixels, the fold that has nearest its fair share of every class."""
    shares = sizes[:, sizes.any(axis=0)] / sizes.sum(axis=0)[sizes.any(axis=0)]
    used = sizes.any(axis=1)
    misfit = np.abs(np.sqrt(shares) - used.sum() ** -0.5).sum(axis=1)
    return int(np.where(used, misfit, np.inf).argmin()) if used.sum() > 1 else None
