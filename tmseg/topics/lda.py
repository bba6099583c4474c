"""LDA's documents: one per image."""

from collections.abc import Sequence

import numpy as np

from tmseg.kernels import kernel, substream, uniform
from tmseg.topics.draws import draw_dirichlet

# Bounds (1 / T) ** n, the smallest probability that a run's draw starts from.
_LONGEST_RUN = 64


class LdaDocuments:
    """Given both tables, equal words in an image are exchangeable, so only counts are kept."""

    particles = 1

    def __init__(self, grids: Sequence[np.ndarray], topics: int, alpha: float) -> None:
        self.alpha = alpha
        runs = [_runs(grid) for grid in grids]
        self.run_words, self.run_lengths = (np.concatenate(part) for part in zip(*runs))
        self.run_starts = np.cumsum([0, *(len(words) for words, _ in runs)])
        self.document_starts = np.arange(len(grids) + 1)
        self.document_topic = np.zeros((len(grids), topics), np.int32)

    def sweep(
        self, images: range, word_topic: np.ndarray, streams: np.ndarray, number: int
    ) -> np.ndarray:
        return _sweep(
            *(self.run_words, self.run_lengths, self.run_starts, self.document_topic),
            *(word_topic, self.alpha, streams, number, images.start, images.stop),
        )

    def patch_priors(self, image: int, theta: np.ndarray) -> np.ndarray:
        return theta[0]


def _runs(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    words, counts = np.unique(grid, return_counts=True)
    pieces = -(-counts // _LONGEST_RUN)
    lengths = np.full(pieces.sum(), _LONGEST_RUN, np.uint8)
    lengths[pieces.cumsum() - 1] = counts - (pieces - 1) * _LONGEST_RUN
    return words.repeat(pieces).astype(np.uint16), lengths


@kernel
def _sweep(
    run_words: np.ndarray,
    run_lengths: np.ndarray,
    run_starts: np.ndarray,
    document_topic: np.ndarray,
    word_topic: np.ndarray,
    alpha: float,
    streams: np.ndarray,
    number: int,
    first: int,
    stop: int,
) -> np.ndarray:
    """Most tokens of a run take its likeliest topic, so only the exceptions are drawn."""
    topics = word_topic.shape[1]
    counts = np.zeros(word_topic.shape, np.int64)
    weights = np.empty(topics)
    for image in range(first, stop):
        stream, position = substream(streams[image], 2 * number + 1), 0
        if number:
            own = document_topic[image : image + 1]
            theta = draw_dirichlet(own, alpha, substream(streams[image], 2 * number))[0]
        else:
            theta = np.ones(topics, np.float32)
        document_topic[image] = 0
        for run in range(run_starts[image], run_starts[image + 1]):
            word, length = run_words[run], np.int64(run_lengths[run])
            likeliest, most, total = 0, 0.0, 0.0
            for k in range(topics):
                weight = weights[k] = np.float64(theta[k] * word_topic[word, k])
                total += weight
                likeliest = k if weight > most else likeliest
                most = max(most, weight)
            rest = total - most
            exceptions = _binomial(length, rest / total, uniform(stream, position))
            position += 1
            counts[word, likeliest] += length - exceptions
            document_topic[image, likeliest] += length - exceptions
            if exceptions:
                weights[likeliest] = 0
                for k in range(1, topics):
                    weights[k] += weights[k - 1]
                for _ in range(exceptions):
                    limit, topic = uniform(stream, position) * weights[topics - 1], 0
                    position += 1
                    for k in range(topics - 1):
                        topic += weights[k] < limit
                    counts[word, topic] += 1
                    document_topic[image, topic] += 1
    return counts


@kernel
def _binomial(trials: int, chance: float, u: float) -> int:
    """The binomial quantile at u, by walking up from zero."""
    if u < 1 - trials * chance:  # Bernoulli's inequality spares the power.
        return 0
    mass, odds = (1 - chance) ** trials, chance / (1 - chance)
    successes = 0
    while u > mass and successes < trials:
        u -= mass
        mass *= odds * (trials - successes) / (successes + 1)
        successes += 1
    return successes
