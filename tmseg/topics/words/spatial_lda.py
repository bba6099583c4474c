"""Spatial LDA's documents: points on a grid over each image (Wang and Grimson, 2007).

Documents sit at the centres of square blocks of round(sigma) patches. A cell is the square between
four of them, and its patches choose among the 4x4 documents around it, one to a vector lane.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tmseg.core.compiler import bare_kernel, kernel
from tmseg.core.random_kernels import substream
from tmseg.topics.words import lanes
from tmseg.topics.words.draws import Space, draw_dirichlet, draw_multinomials, multinomial_space
from tmseg.topics.words.lanes import LANES

_SIDE = 4
_WIDEST_SPACING = 200
# Patches drawn at a time: few enough for their tables to fit in the CPU's level 1 cache.
_BATCH = 32


@lru_cache(maxsize=4)
def _closeness(sigma: float) -> np.ndarray:
    """(spacing, 4) kernel weights along one axis of a cell, for sigma in patches."""
    spacing = min(max(1, round(sigma)), _WIDEST_SPACING)
    patches = np.arange(spacing) - spacing // 2
    documents = (np.arange(_SIDE) - _SIDE // 2) * spacing + (spacing - 1) / 2
    squared = (patches[:, None] - documents) ** 2
    weights = np.exp((squared.min(axis=1, keepdims=True) - squared) / sigma**2)
    # Drop tiny weights: their products would be subnormal floats, which are slow.
    return np.where(weights < 1e-5, 0, weights).astype(np.float32)


@lru_cache(maxsize=64)
def _axis_weights(length: int, sigma: float) -> np.ndarray:
    """(patches, documents) kernel weights along one axis of an image."""
    closeness = _closeness(sigma)
    spacing, patches = len(closeness), np.arange(length)
    cells, offsets = np.divmod(patches + spacing // 2, spacing)
    padded = np.zeros((length, -(-length // spacing) + _SIDE), np.float32)
    padded[patches[:, None], cells[:, None] + np.arange(_SIDE)] = closeness[offsets]
    return np.ascontiguousarray(padded[:, _SIDE // 2 : -_SIDE // 2])


class SpatialDocuments:
    """Only counts are stored, since particles are independent given theta and phi."""

    def __init__(
        self, grids: Sequence[np.ndarray], topics: int, alpha: float, particles: int, sigma: float
    ) -> None:
        self.alpha, self.particles, self.sigma = alpha, particles, sigma
        self.closeness = np.einsum("yi,xj->yxij", *[_closeness(sigma)] * 2, order="C")
        self.shapes = np.array([grid.shape for grid in grids])
        self.words = np.concatenate(grids, axis=None, dtype=np.uint16, casting="unsafe")
        self.word_starts = np.cumsum([0, *self.shapes.prod(axis=1)])
        blocks = -(-self.shapes // len(self.closeness))
        self.document_starts = np.cumsum([0, *blocks.prod(axis=1)])
        self.document_topic = np.zeros((self.document_starts[-1], topics), np.int32)

    def sweep(
        self, images: range, word_topic: np.ndarray, streams: np.ndarray, number: int
    ) -> np.ndarray:
        return _sweep(
            *(self.words, self.word_starts, self.shapes, self.document_topic, self.document_starts),
            *(self.closeness, self.particles),
            *(word_topic, self.alpha, streams, number, images.start, images.stop),
        )

    def patch_priors(self, image: int, theta: np.ndarray) -> np.ndarray:
        down, across = (_axis_weights(int(length), self.sigma) for length in self.shapes[image])
        by_row = down @ theta.reshape(down.shape[1], -1)
        return across @ by_row.reshape(len(down), across.shape[1], -1)


@kernel
def _sweep(
    words: np.ndarray,
    word_starts: np.ndarray,
    shapes: np.ndarray,
    document_topic: np.ndarray,
    document_starts: np.ndarray,
    closeness: np.ndarray,
    particles: int,
    word_topic: np.ndarray,
    alpha: float,
    streams: np.ndarray,
    number: int,
    first: int,
    stop: int,
) -> np.ndarray:
    counts = np.zeros(word_topic.shape, np.int64)
    space = multinomial_space(_BATCH, word_topic.shape[1], _BATCH * particles)
    cell_theta = np.empty((word_topic.shape[1], LANES), np.float32)
    cell_counts = np.empty(cell_theta.shape, np.int32)
    sizes, patches = (
        np.full(_BATCH, particles, np.int32),
        np.empty((2, closeness.size // LANES), np.int64),
    )
    for image in range(first, stop):
        own = document_topic[document_starts[image] : document_starts[image + 1]]
        if number:
            theta = draw_dirichlet(own, alpha, substream(streams[image], 2 * number))
        else:
            theta = np.ones(own.shape, np.float32)
        own[:] = 0
        rows, columns = shapes[image]
        grid = words[word_starts[image] : word_starts[image + 1]].reshape(rows, columns)
        _draw_particles(
            grid, theta, word_topic, closeness, sizes, substream(streams[image], 2 * number + 1),
            own, counts, cell_theta, cell_counts, patches, space,
        )  # fmt: skip
    return counts


@bare_kernel
def _document(y: int, x: int, lane: int, down: int, across: int) -> int:
    """The document in a lane of cell (y, x), or -1 beyond the image."""
    row, column = y + lane // _SIDE - _SIDE // 2, x + lane % _SIDE - _SIDE // 2
    return row * across + column if 0 <= row < down and 0 <= column < across else -1


@bare_kernel
def _draw_particles(
    grid: np.ndarray,
    theta: np.ndarray,
    word_topic: np.ndarray,
    closeness: np.ndarray,
    sizes: np.ndarray,
    stream: int,
    document_topic: np.ndarray,
    counts: np.ndarray,
    cell_theta: np.ndarray,
    cell_counts: np.ndarray,
    patches: np.ndarray,
    space: Space,
) -> None:
    (rows, columns), spacing, topics = grid.shape, len(closeness), theta.shape[1]
    down, across = -(-rows // spacing), -(-columns // spacing)
    words, places, batches = patches[0], patches[1], 0
    for top in range(-(spacing // 2), rows, spacing):
        for left in range(-(spacing // 2), columns, spacing):
            y, x, count = -(-top // spacing), -(-left // spacing), 0
            for row in range(max(top, 0), min(top + spacing, rows)):
                for column in range(max(left, 0), min(left + spacing, columns)):
                    words[count] = grid[row, column]
                    places[count] = (row - top) * spacing + column - left
                    count += 1
            for lane in range(LANES):
                document = _document(y, x, lane, down, across)
                for k in range(topics):
                    cell_theta[k, lane] = theta[document, k] if document >= 0 else 0
            cell_counts[:] = 0
            for first in range(0, count, _BATCH):
                batch, batches = slice(first, min(first + _BATCH, count)), batches + 1
                _draw_patches(
                    words[batch], places[batch], cell_theta, word_topic, closeness, sizes,
                    substream(stream, batches), cell_counts, counts, space,
                )  # fmt: skip
            for lane in range(LANES):
                document = _document(y, x, lane, down, across)
                for k in range(topics if document >= 0 else 0):
                    document_topic[document, k] += cell_counts[k, lane]


@bare_kernel
def _draw_patches(
    words: np.ndarray,
    places: np.ndarray,
    cell_theta: np.ndarray,
    word_topic: np.ndarray,
    closeness: np.ndarray,
    sizes: np.ndarray,
    stream: int,
    cell_counts: np.ndarray,
    counts: np.ndarray,
    space: Space,
) -> None:
    """All of a patch's particles are drawn from its one table of topics by documents."""
    topics = len(cell_theta)
    for patch in range(len(words)):
        near, phi = lanes.load(closeness, places[patch]), word_topic[words[patch]]
        for k in range(topics):
            prior = lanes.multiply(near, lanes.load(cell_theta, k))
            lanes.store(
                space.weights, patch * topics + k, lanes.multiply(prior, lanes.repeat(phi[k]))
            )
    draw_multinomials(space, sizes[: len(words)], stream)
    for patch in range(len(words)):
        own = counts[words[patch]]
        for k in range(topics):
            new = lanes.load(space.drawn, patch * topics + k)
            lanes.store(cell_counts, k, lanes.add(lanes.load(cell_counts, k), new))
            own[k] += lanes.total(new)
