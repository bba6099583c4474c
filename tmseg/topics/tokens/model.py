"""A topic model whose topics emit tokens themselves, and not words."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.core.errors import DataError
from tmseg.core.settings.topics import CodebookSettings, SpatialLdaSettings, TopicSettings
from tmseg.features.backbones.content import cell_colours
from tmseg.parallel import Workers
from tmseg.topics.sampling import Sample
from tmseg.topics.tokens.groups import vote_for_topics
from tmseg.topics.tokens.space import TokenSpace, emphasis_for, fit_space

USUAL_WORDS = 400
_FEWEST_POINTS_PER_WORD = 6
_RIDGE = 1e-2
# A topic's tokens are fitted to a log-likelihood this much higher than the other topics' are.
_CONTRAST = 8.0
# Neighbouring tokens overlap and are not independent evidence, so a neighbourhood counts for more.
_LOCAL_POWER = 2
_COLOUR_SCALE = 6.0
_WIDEST_SIGMA = 20
_NEGLIGIBLE = 6.0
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
        tokens' likelihoods by them. A document is the image, or in Spatial LDA the tokens
        around each one that have its colour.
        """
        flat = described.reshape(-1, described.shape[-1])
        blocks = np.split(flat, range(_AT_A_TIME, len(flat), _AT_A_TIME))
        scores = np.concatenate([self.space(block) @ self.weights for block in blocks])
        scores -= scores.max(axis=1, keepdims=True)
        likelihood = _shares(np.exp(scores)).reshape(*described.shape[:2], -1)
        posterior, colours = likelihood, cell_colours(described)
        power = _LOCAL_POWER if isinstance(settings, SpatialLdaSettings) else 1
        for _ in range(settings.iterations):
            prior = _document_shares(posterior, colours, settings, patch) + settings.alpha
            before, posterior = posterior, _shares(likelihood * prior**power)
            if np.abs(posterior - before).max() < _SETTLED:
                break
        return posterior


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)


def _document_shares(
    posterior: np.ndarray, colours: np.ndarray, settings: TopicSettings, patch: float
) -> np.ndarray:
    if not isinstance(settings, SpatialLdaSettings):
        return posterior.mean(axis=(0, 1))
    sigma = min(settings.sigma / patch, _WIDEST_SIGMA)
    return _local_shares(posterior, colours / np.float32(_COLOUR_SCALE), float(sigma))


@vector_kernel
def _local_shares(shares: np.ndarray, colours: np.ndarray, sigma: float) -> np.ndarray:
    """Means of (rows, columns, T) shares over the cells that are near and of like colour.

    An object's topic spills a token or two past its outline. Such a token has the background's
    colour, so the background outvotes it, while a thin object of its own colour keeps its topic.
    """
    rows, columns, topics = shares.shape
    result, reach = np.zeros_like(shares), int(1.4 * sigma)
    for y in range(rows):
        for x in range(columns):
            own, total = result[y, x], np.float32(0)
            for row in range(max(0, y - reach), min(rows, y + reach + 1)):
                for column in range(max(0, x - reach), min(columns, x + reach + 1)):
                    apart = ((row - y) ** 2 + (column - x) ** 2) / sigma**2
                    for channel in range(3):
                        apart += (colours[y, x, channel] - colours[row, column, channel]) ** 2
                    if apart < _NEGLIGIBLE:
                        weight, other = np.float32(np.exp(-apart)), shares[row, column]
                        total += weight
                        for topic in range(topics):
                            own[topic] += weight * other[topic]
            for topic in range(topics):
                own[topic] /= total
    return result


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
    damping = emphasis_for(sample.patches).damping
    votes = vote_for_topics(points, sample.images, topics, words, damping, seed, workers)
    weights = read_out(points, votes)
    areas = np.bincount((points @ weights).argmax(axis=1), minlength=weights.shape[1])
    return TokenTopics(space, np.ascontiguousarray(weights[:, np.argsort(-areas, kind="stable")]))


def read_out(points: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Ridge regression of the votes on the points. It is smoother than the words' own borders."""
    gram = (points.T @ points).astype(np.float64) + _RIDGE * len(points) * np.eye(points.shape[1])
    return (_CONTRAST * np.linalg.solve(gram, points.T @ votes)).astype(np.float32)
