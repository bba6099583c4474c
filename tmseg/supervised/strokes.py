"""Learning from strokes, which are first completed into whole masks on the grid of tokens.

A stroke on a coat says little about the face above it, and a model of the strokes alone leaves the
face undecided. The unlabelled tokens settle it: like tokens belong together.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import cv2
import numpy as np

from tmseg.features.backbones.protocol import LAYERS, Backbone, unit_layers
from tmseg.supervised.holdout import (
    FOLDS,
    FitResult,
    HeldOut,
    fold_to_test,
    folds_of,
    labels_within,
)
from tmseg.supervised.model import Model
from tmseg.supervised.readout import FINER, Moments, read_out, token_targets
from tmseg.supervised.task import ClassTask, Example

# The values below were tuned on the photographs with strokes in docs/learn.md.
# A token listens e times less to another for each drop of this much in their cosine.
_TEMPERATURE = 0.1
# Rounds in which the tokens vote on each other's classes.
_ROUNDS = 2
# In k-means, a token may move only to a class whose score is within this of its best.
_REACH = 0.5
# A patch that no stroke touches stays if the strokes' own model gives it this mean score.
_CONVINCING = 0.62
# Ridge penalties: of the first model, which sees only the strokes; of what it reads from a token's
# place in the image; and of the final model, which has whole masks and so needs less.
_FIRST_PENALTY, _PLACE_PENALTY, _PENALTY = 1e-2, 0.1, 3e-3
# Small classes get more weight in the final model: size ** -this.
_BALANCE = 0.3
# The image of noise is this many tokens wide, about as many as a small photograph.
_NOISE_GRID = 20


def fit_strokes(examples: Sequence[Example], task: ClassTask, backbone: Backbone) -> FitResult:
    """Fit a read-out with no head, on strokes that are completed into whole masks.

    The model that is tested is fitted without one fold's strokes, its completion included.
    """
    shares = [token_targets(example, task.classes)[1] for example in examples]
    folds = [folds_of(each, number, len(examples)) for number, each in enumerate(shares)]
    sizes = np.array([sum(s[f == n].sum(0) for s, f in zip(shares, folds)) for n in range(FOLDS)])
    tested, last = fold_to_test(sizes), slice(-backbone.width(), None)
    places = _PLACE_PENALTY * place_covariance(backbone)[last, last]
    tokens = [np.concatenate(example.embedded.tokens) for example in examples]
    tables = [likeness(each, backbone.layers) for each in tokens]

    def without(fold: int | None) -> Model:
        given = [np.concatenate(s * (f != fold)[..., None]) for s, f in zip(shares, folds)]
        # Strokes tell nothing of a class's size, so all classes weigh the same.
        marks = np.concatenate(given)
        guess = _sums(np.concatenate(tokens)[:, last], marks / (marks.sum(axis=0) + 1e-9))
        weights, sums = guess.solve(_FIRST_PENALTY, places), []
        for own, drawn, table, grid in zip(tokens, given, tables, folds):
            if drawn.any():
                whole = complete(read_out(weights, own[:, last]), drawn, table, grid.shape)
                # The more of an image is drawn, the less the guesses for the rest count.
                painted = drawn.any(axis=1)
                whole[~painted] *= (1 - painted.mean()) ** 2
                sums.append(_sums(own, whole * (whole.sum(axis=0) + 1) ** -_BALANCE))
        return Model(task, np.tile(reduce(add, sums).solve(_PENALTY), FINER**2))

    if tested is None:
        return FitResult(without(None), [], np.zeros(task.classes))
    early = without(tested)
    held_out = [
        HeldOut(each, early.predict_maps(each.embedded), labels_within(each, own == tested))
        for each, own in zip(examples, folds)
        if (own == tested).any()
    ]
    return FitResult(without(None), held_out, sizes[tested] / (sizes.sum(axis=0) + 1e-9))


def _sums(tokens: np.ndarray, masses: np.ndarray) -> Moments:
    """Ridge sums from (tokens, classes) masses, which give both the weights and the targets."""
    weights = masses.sum(axis=1)
    return Moments.of(tokens, masses / np.maximum(weights, 1e-30)[:, None], weights)


def place_covariance(backbone: Backbone) -> np.ndarray:
    """How tokens vary with their place alone, as seen in an image of grey noise.

    A few strokes lie in a few places, which a model would otherwise learn instead of their looks.
    """
    noise = np.random.RandomState(0).normal(0.45, 0.1, (14 * _NOISE_GRID,) * 2)
    image = np.dstack([cv2.GaussianBlur(noise.astype(np.float32), (0, 0), 0.7).clip(0, 1)] * 3)
    tokens = unit_layers(backbone.grid_tokens(image, _NOISE_GRID, _NOISE_GRID))
    # Smoothing over the grid removes what the noise itself adds.
    taps = np.exp(-0.5 * np.subtract.outer(*[np.arange(_NOISE_GRID)] * 2) ** 2, dtype=np.float32)
    taps /= taps.sum(axis=1, keepdims=True)
    smooth = np.tensordot(taps, taps @ tokens, 1).reshape(_NOISE_GRID**2, -1)
    smooth -= smooth.mean(axis=0)
    return smooth.T @ smooth / len(smooth)


def likeness(tokens: np.ndarray, layers: int = LAYERS) -> np.ndarray:
    """A table of how much each of the (cells, width) tokens listens to each other one.

    Like tokens listen more, and each row sums to 1. Each of a token's `layers` has unit length.
    """
    tokens = tokens.astype(np.float32)
    table = tokens @ tokens.T
    table -= layers
    table /= layers * _TEMPERATURE
    np.exp(table, out=table)
    np.fill_diagonal(table, 1e-12)
    table /= table.sum(axis=1, keepdims=True)
    return table


def complete(
    scores: np.ndarray, shares: np.ndarray, table: np.ndarray, grid: tuple[int, ...]
) -> np.ndarray:
    """Each token's (cells, classes) targets, from a first model's `scores` and the strokes."""
    painted = shares.any(axis=1)
    given = shares[painted] / shares[painted].sum(axis=1, keepdims=True)
    scores = scores.copy()
    scores[painted] = given
    beliefs = table @ (scores + table @ scores) / 2
    labels = _clustered(beliefs)
    for _ in range(_ROUNDS):
        votes = np.eye(shares.shape[1], dtype=np.float32)[labels]
        votes[painted] = given
        _hand_over_strays(votes, scores, shares, grid)
        beliefs = table @ votes
        labels = beliefs.argmax(axis=1)
    targets = beliefs**3 / (beliefs**3).sum(axis=1, keepdims=True)
    targets[painted] = given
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
    votes: np.ndarray, scores: np.ndarray, shares: np.ndarray, grid: tuple[int, ...]
) -> None:
    """Doubtful patches that no stroke touches go to their tokens' next likeliest class."""
    labels, unpainted = votes.argmax(axis=1), ~shares.any(axis=1)
    for each in np.unique(labels):
        patches = cv2.connectedComponents((labels == each).reshape(grid).astype(np.uint8))[
            1
        ].ravel()
        means = np.bincount(patches, scores[:, each]) / np.maximum(np.bincount(patches), 1)
        vouched = patches[(shares[:, each] > 0) | (means[patches] > _CONVINCING)]
        stray = np.flatnonzero((patches > 0) & ~np.isin(patches, vouched) & unpainted)
        others = np.where(np.arange(scores.shape[1]) == each, -np.inf, scores[stray])
        votes[stray, each], votes[stray, others.argmax(axis=1)] = 0.2, 0.8
