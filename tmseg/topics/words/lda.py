"""LDA's documents: one per image."""

from collections.abc import Sequence

import numpy as np

from tmseg.core.compiler import bare_kernel, kernel
from tmseg.core.random_kernels import substream
from tmseg.topics.words import lanes
from tmseg.topics.words.draws import Space, draw_dirichlet, draw_multinomials, multinomial_space
from tmseg.topics.words.lanes import LANES


class LdaDocuments:
    """Only counts are stored, since an image's equal words are alike given theta and phi."""

    particles = 1

    def __init__(self, grids: Sequence[np.ndarray], topics: int, alpha: float) -> None:
        self.alpha = alpha
        runs = [_runs(grid) for grid in grids]
        self.run_words, self.run_lengths = (np.concatenate(part) for part in zip(*runs))
        self.run_starts = np.cumsum([0, *(len(words) for words, _ in runs)])
        self.most_tokens = max(grid.size for grid in grids)
        self.document_starts = np.arange(len(grids) + 1)
        self.document_topic = np.zeros((len(grids), topics), np.int32)

    def sweep(
        self, images: range, word_topic: np.ndarray, streams: np.ndarray, number: int
    ) -> np.ndarray:
        return _sweep(
            *(self.run_words, self.run_lengths, self.run_starts, self.most_tokens),
            *(self.document_topic, word_topic, self.alpha),
            *(streams, number, images.start, images.stop),
        )

    def patch_priors(self, image: int, theta: np.ndarray) -> np.ndarray:
        return theta[0]


def _runs(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An image's words and their counts, rarest first so that loop lengths are predictable."""
    counts = np.bincount(grid.ravel())
    words = counts.argsort(kind="stable")[-np.count_nonzero(counts) :]
    return words.astype(np.uint16), counts[words].astype(np.int32)


@kernel
def _sweep(
    run_words: np.ndarray,
    run_lengths: np.ndarray,
    run_starts: np.ndarray,
    most_tokens: int,
    document_topic: np.ndarray,
    word_topic: np.ndarray,
    alpha: float,
    streams: np.ndarray,
    number: int,
    first: int,
    stop: int,
) -> np.ndarray:
    # Topics lie along the lanes, padded with zeros to whole vectors.
    vocabulary, topics = word_topic.shape
    rows = -(-topics // LANES)
    phi = np.zeros((vocabulary, rows * LANES), np.float32)
    phi[:, :topics] = word_topic
    counts = np.zeros(phi.shape, np.int32)
    theta, own = np.ones(rows * LANES, np.float32), np.empty(rows * LANES, np.int32)
    space = multinomial_space(min(vocabulary, most_tokens), rows, most_tokens)
    for image in range(first, stop):
        if number:
            stream = substream(streams[image], 2 * number)
            theta[:topics] = draw_dirichlet(document_topic[image : image + 1], alpha, stream)[0]
        runs = slice(run_starts[image], run_starts[image + 1])
        stream = substream(streams[image], 2 * number + 1)
        _draw_runs(run_words[runs], run_lengths[runs], theta, phi, stream, own, counts, space)
        document_topic[image] = own[:topics]
    return counts[:, :topics].astype(np.int64)


@bare_kernel
def _draw_runs(
    run_words: np.ndarray,
    run_lengths: np.ndarray,
    theta: np.ndarray,
    phi: np.ndarray,
    stream: int,
    own: np.ndarray,
    counts: np.ndarray,
    space: Space,
) -> None:
    rows = space.weights.shape[1]
    for row in range(rows):
        prior = lanes.load(theta, row)
        for run in range(len(run_words)):
            joint = lanes.multiply(prior, lanes.load(phi, run_words[run] * rows + row))
            lanes.store(space.weights, run * rows + row, joint)
    draw_multinomials(space, run_lengths, stream)
    for row in range(rows):
        sums = lanes.repeat(np.int32(0))
        for run in range(len(run_words)):
            new, place = lanes.load(space.drawn, run * rows + row), run_words[run] * rows + row
            lanes.store(counts, place, lanes.add(lanes.load(counts, place), new))
            sums = lanes.add(sums, new)
        lanes.store(own, row, sums)
