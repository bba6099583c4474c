"""A topic model whose topics emit tokens themselves, and not words."""

from dataclasses import dataclass

import cv2
import numpy as np

from tmseg.errors import DataError
from tmseg.parallel import Workers
from tmseg.settings import CodebookSettings, SpatialLdaSettings, TopicSettings
from tmseg.topics.sampling import Sample
from tmseg.topics.token_groups import vote_for_topics
from tmseg.topics.token_space import TokenSpace, fit_space

USUAL_WORDS = 400
_FEWEST_POINTS_PER_WORD = 6
_RIDGE = 1e-2
# A topic's tokens are fitted to a log-likelihood this much higher than the other topics' are.
_CONTRAST = 8.0
_SETTLED = 1e-3
_AT_A_TIME = 8192


@dataclass(frozen=True)
class TokenTopics:
    """A token's log-likelihood under each topic is linear in its place in `space`."""

    space: TokenSpace
    weights: np.ndarray  # (d, T) float32

    def probabilities(
        self, described: np.ndarray, settings: TopicSettings, patch: float
    ) -> np.ndarray:
        """(rows, columns, T) float32 of a grid of `content` descriptors, `patch` pixels apart.

        Each of the settings' `iterations` estimates the documents' topic shares, and weighs the
        tokens' likelihoods by them. A document is the image, or in Spatial LDA a neighbourhood.
        """
        flat = described.reshape(-1, described.shape[-1])
        blocks = np.split(flat, range(_AT_A_TIME, len(flat), _AT_A_TIME))
        scores = np.concatenate([self.space(block) @ self.weights for block in blocks])
        scores -= scores.max(axis=1, keepdims=True)
        likelihood = _shares(np.exp(scores)).reshape(*described.shape[:2], -1)
        posterior = likelihood
        for _ in range(settings.iterations):
            prior = _document_shares(posterior, settings, patch) + np.float32(settings.alpha)
            before, posterior = posterior, _shares(likelihood * prior)
            if np.abs(posterior - before).max() < _SETTLED:
                break
        return posterior


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)


def _document_shares(posterior: np.ndarray, settings: TopicSettings, patch: float) -> np.ndarray:
    if not isinstance(settings, SpatialLdaSettings):
        return posterior.mean(axis=(0, 1))
    # Spatial LDA's kernel is exp(-distance² / sigma²).
    sigma = min(settings.sigma / patch / np.sqrt(2), max(posterior.shape[:2]))
    planes = np.moveaxis(posterior, -1, 0)
    return np.dstack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])


def fit_token_topics(
    sample: Sample,
    image_means: np.ndarray,
    topics: int | None,
    clustering: CodebookSettings,
    seed: int,
    workers: Workers,
) -> TokenTopics:
    """From a sample of `content` descriptors, and each image's mean descriptor.

    Without `topics`, their number is chosen. They are numbered by area, the largest first.
    """
    size = len(sample.patches)
    if clustering.words and clustering.words > size:
        raise DataError(f"only {size} patches for {clustering.words} words; lower --words")
    usual = max(min(USUAL_WORDS, size // _FEWEST_POINTS_PER_WORD), 4 * (topics or 5))
    space = fit_space(sample.patches, image_means)
    points = space(sample.patches)
    words = clustering.words or min(usual, size)
    votes = vote_for_topics(points, sample.images, topics, words, seed, workers)
    weights = read_out(points, votes)
    areas = np.bincount((points @ weights).argmax(axis=1), minlength=weights.shape[1])
    return TokenTopics(space, np.ascontiguousarray(weights[:, np.argsort(-areas, kind="stable")]))


def read_out(points: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Ridge regression of the votes on the points. It is smoother than the words' own borders."""
    gram = (points.T @ points).astype(np.float64) + _RIDGE * len(points) * np.eye(points.shape[1])
    return (_CONTRAST * np.linalg.solve(gram, points.T @ votes)).astype(np.float32)
