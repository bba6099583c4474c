"""Spatial LDA's collapsed Gibbs sampler as the equations read, compiled, on one thread."""

from collections.abc import Sequence

import numba
import numpy as np
from scipy.spatial import KDTree

TOPICS, WORDS, PARTICLES, ALPHA, BETA = 5, 200, 20, 0.1, 0.01
SIGMA, NEIGHBOURS = 5, 12  # 30 pixels, in patches.


class PlainSampler:
    def __init__(self, grids: Sequence[np.ndarray], seed: int) -> None:
        self.grids, self.rng = grids, np.random.default_rng(seed)
        near, kernel, documents = [], [], 0
        for grid in grids:
            centres = np.argwhere(np.ones(grid[::SIGMA, ::SIGMA].shape)) * SIGMA + SIGMA // 2
            distances, index = KDTree(centres).query(np.argwhere(np.ones(grid.shape)), NEIGHBOURS)
            near.append(index + documents)
            kernel.append(np.exp(-((distances / SIGMA) ** 2)))
            documents += len(centres)
        self.near, self.kernel = np.concatenate(near), np.concatenate(kernel)
        self.words = np.concatenate([grid.ravel() for grid in grids])
        self.topic = self.rng.integers(TOPICS, size=(len(self.words), PARTICLES), dtype=np.int8)
        self.document = self.near[:, :1].repeat(PARTICLES, axis=1).astype(np.int32)
        self.word_topic, self.document_topic = (
            np.zeros((WORDS, TOPICS)),
            np.zeros((documents, TOPICS)),
        )
        np.add.at(self.word_topic, (self.words[:, None], self.topic), 1)
        np.add.at(self.document_topic, (self.document, self.topic), 1)

    def sweep(self) -> None:
        state = self.topic, self.document, self.word_topic, self.document_topic
        _sweep(self.words, self.near, self.kernel, *state, self.rng)

    def labels(self) -> list[np.ndarray]:
        votes = np.array([(self.topic == k).sum(axis=1) for k in range(TOPICS)])
        parts = np.split(votes.argmax(axis=0), np.cumsum([grid.size for grid in self.grids])[:-1])
        return [part.reshape(grid.shape).astype(np.int32) for part, grid in zip(parts, self.grids)]


@numba.njit(nogil=True, error_model="numpy")
def _sweep(
    words: np.ndarray,
    near: np.ndarray,
    kernel: np.ndarray,
    topic: np.ndarray,
    document: np.ndarray,
    word_topic: np.ndarray,
    document_topic: np.ndarray,
    rng: np.random.Generator,
) -> None:
    n_k, n_j = word_topic.sum(axis=0), document_topic.sum(axis=1)
    cumulative = np.empty(NEIGHBOURS)
    for i, w in enumerate(words):
        for particle in range(PARTICLES):
            k, j = np.int64(topic[i, particle]), np.int64(document[i, particle])
            word_topic[w, k] -= 1
            document_topic[j, k] -= 1
            n_k[k] -= 1
            n_j[j] -= 1
            total = 0.0
            for t in range(TOPICS):
                likelihood = (word_topic[w, t] + BETA) / (n_k[t] + WORDS * BETA)
                total += likelihood * (document_topic[j, t] + ALPHA)
                cumulative[t] = total
            limit, k = rng.random() * total, np.int64(0)
            while cumulative[k] < limit:
                k += 1
            total = 0.0
            for n in range(NEIGHBOURS):
                d = near[i, n]
                total += kernel[i, n] * (document_topic[d, k] + ALPHA) / (n_j[d] + TOPICS * ALPHA)
                cumulative[n] = total
            limit, n = rng.random() * total, 0
            while cumulative[n] < limit:
                n += 1
            j = near[i, n]
            topic[i, particle], document[i, particle] = k, j
            word_topic[w, k] += 1
            document_topic[j, k] += 1
            n_k[k] += 1
            n_j[j] += 1
