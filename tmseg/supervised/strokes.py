"""Completing an image's strokes into a whole mask, on the grid of its tokens.

A stroke on a coat says little about the face above it, and a model of the strokes alone leaves the
face undecided. The unlabelled tokens settle it: like tokens belong together.
"""

import cv2
import numpy as np

from tmseg.supervised.lessons import Lesson
from tmseg.supervised.tokens import LAYERS

# The table of likenesses grows with the square of the tokens.
MOST_TOKENS = 6000
_TEMPERATURE = 0.1
_ROUNDS = 6
# A token may move only to a class whose score is within this of its best.
_REACH = 0.5
# A patch that no stroke touches stays if the strokes' own model gives it this mean score.
_CONVINCING = 0.62
_TRIM = 0.7


def likeness(lesson: Lesson) -> np.ndarray:
    """(cells, cells), with rows that sum to 1: how much each token listens to each other one."""
    tokens = lesson.tokens.astype(np.float32)
    table = tokens @ tokens.T
    table -= LAYERS
    table /= LAYERS * _TEMPERATURE
    np.exp(table, out=table)
    np.fill_diagonal(table, 1e-12)
    table /= table.sum(axis=1, keepdims=True)
    return table


def complete(
    scores: np.ndarray, shares: np.ndarray, table: np.ndarray, grid: tuple[int, int]
) -> np.ndarray:
    """Each token's (cells, classes) targets, from a first model's `scores` and the strokes."""
    painted = shares.any(axis=1)
    given = shares[painted] / shares[painted].sum(axis=1, keepdims=True)
    scores = scores.copy()
    scores[painted] = given
    labels = _clustered(table @ (scores + table @ scores) / 2)
    for _ in range(_ROUNDS):
        votes = np.eye(shares.shape[1], dtype=np.float32)[labels]
        votes[painted] = given
        _hand_over_strays(votes, scores, shares, grid)
        beliefs = table @ votes
        labels = beliefs.argmax(axis=1)
    beliefs = beliefs**3
    targets = _trimmed(beliefs / beliefs.sum(axis=1, keepdims=True), grid)
    targets[painted] = given
    return targets


def _surrounding(labels: np.ndarray) -> tuple[int, float]:
    """The class that has most of the grid's rim, and its share of it."""
    counts = np.bincount(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]))
    return int(counts.argmax()), counts.max() / counts.sum()


def _trimmed(targets: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """A token that an object only grazes looks like the object, so give part of its rim back."""
    labels = targets.argmax(axis=1).reshape(grid)
    background, share = _surrounding(labels)
    if share > 0.5:
        objects = (labels != background).astype(np.uint8)
        thick = cv2.morphologyEx(objects, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        given_back = (_TRIM * thick * cv2.blur(1 - objects.astype(np.float32), (3, 3))).ravel()
        targets = targets * (1 - given_back[:, None])
        targets[:, background] += given_back
    return targets


def _clustered(scores: np.ndarray) -> np.ndarray:
    """k-means from the best classes, which moves each border into the gap between two groups."""
    labels = scores.argmax(axis=1)
    far = scores < scores.max(axis=1, keepdims=True) - _REACH
    for _ in range(8):
        distances = np.full(scores.shape, np.inf, np.float32)
        for each in np.unique(labels):
            distances[:, each] = np.square(scores - scores[labels == each].mean(axis=0)).sum(axis=1)
        labels = np.where(far, np.inf, distances).argmin(axis=1)
    return labels


def _hand_over_strays(
    votes: np.ndarray, scores: np.ndarray, shares: np.ndarray, grid: tuple[int, int]
) -> None:
    """Doubtful patches that no stroke touches go to the class that surrounds the image."""
    labels = votes.argmax(axis=1)
    laid = labels.reshape(grid)
    surrounding, _ = _surrounding(laid)
    for each in np.setdiff1d(labels, surrounding):
        patches = cv2.connectedComponents((laid == each).astype(np.uint8))[1].ravel()
        means = np.bincount(patches, scores[:, each]) / np.maximum(np.bincount(patches), 1)
        vouched = patches[(shares[:, each] > 0) | (means[patches] > _CONVINCING)]
        stray = (patches > 0) & ~np.isin(patches, vouched) & ~shares.any(axis=1)
        votes[stray, each], votes[stray, surrounding] = 0.2, 0.8
