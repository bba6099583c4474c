"""LDA's documents: one per image."""

from collections.abc import Sequence

import numpy as np

from tmseg.kernels import bare_kernel, kernel, substream, uniform
from tmseg.topics.draws import LANES, count_all_below, draw_dirichlet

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
    every = np.bincount(grid.ravel())
    words = np.flatnonzero(every)
    counts = every[words]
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
    topics = word_topic.shape[1]
    counts = np.zeros(word_topic.shape, np.int64)
    cumulative = np.full(-(-topics // LANES) * LANES, np.inf, np.float32)
    for image in range(first, stop):
        if number:
            own = document_topic[image : image + 1]
            theta = draw_dirichlet(own, alpha, substream(streams[image], 2 * number))[0]
        else:
            theta = np.ones(topics, np.float32)
        document_topic[image] = 0
        runs = slice(run_starts[image], run_starts[image + 1])
        _draw_tokens(
            run_words[runs], run_lengths[runs], theta, word_topic,
            substream(streams[image], 2 * number + 1), document_topic[image], counts, cumulative,
        )  # fmt: skip
    return counts


@bare_kernel
def _draw_tokens(
    run_words: np.ndarray,
    run_lengths: np.ndarray,
    theta: np.ndarray,
    word_topic: np.ndarray,
    stream: int,
    document: np.ndarray,
    counts: np.ndarray,
    cumulative: np.ndarray,
) -> None:
    """Most tokens of a run take its likeliest topic, so only the exceptions are drawn."""
    topics, position = np.uint64(len(theta)), 0
    for run in range(len(run_words)):
        word, length = run_words[run], np.int64(run_lengths[run])
        likeliest, most, total = np.uint64(0), np.float32(0), np.float32(0)
        for k in range(topics):
            weight = theta[k] * word_topic[word, k]
            total += weight
            cumulative[k] = total
            likeliest = k if weight > most else likeliest
            most = weight if weight > most else most
        rest = total - most
        exceptions = _binomial(length, np.float64(rest / total), uniform(stream, position))
        counts[word, likeliest] += length - exceptions
        document[likeliest] += length - exceptions
        before = cumulative[likeliest] - most
        for exception in range(1, exceptions + 1):
            limit = np.float32(uniform(stream, position + exception)) * rest
            limit = min(limit + (most if limit > before else np.float32(0)), total)
            topic = count_all_below(cumulative, 0, len(cumulative), limit)
            counts[word, topic] += 1
            document[topic] += 1
        position += exceptions + 1


@kernel
def _binomial(trials: int, chance: float, u: float) -> int:
    """The binomial quantile at u, by walking up from zero."""
    if u < 1 - trials * chance:  # Bernoulli's inequality spares the power.
        return 0
    mass, power, odds = 1.0, 1 - chance, chance / (1 - chance)
    for bit in range(7):
        mass *= power if trials >> bit & 1 else 1.0
        power *= power
    successes = 0
    while u > mass and successes < trials:
        u -= mass
        mass *= odds * (trials - successes) / (successes + 1)
        successes += 1
    return successes
