"""Spatial LDA's documents: points on a grid over each image (Wang and Grimson, 2007)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tmseg.kernels import bare_kernel, kernel, random_bits, substream
from tmseg.topics.draws import LANES, count_all_below, count_below, draw_dirichlet

NEIGHBOURS = 12
_REACH = 2
_SIDE = 2 * _REACH + 1
_WIDEST_SPACING = 200


@lru_cache(maxsize=4)
def neighbourhoods(sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The nearest documents of a patch, for sigma in patches.

    Documents sit at the centres of square blocks of round(sigma) patches, so one table per
    position in a block serves every image. Returns the documents' positions among the 5x5
    blocks around, (spacing, spacing, NEIGHBOURS), and their kernel weights, the nearest being 1.
    """
    spacing = min(max(1, round(sigma)), _WIDEST_SPACING)
    steps = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1).T
    inside = np.moveaxis(np.mgrid[:spacing, :spacing], 0, -1) - (spacing - 1) / 2
    squared = ((steps * spacing - inside[:, :, None]) ** 2).sum(axis=-1)
    order = squared.argsort(axis=-1, kind="stable")[..., :NEIGHBOURS]
    squared = np.take_along_axis(squared, order, axis=-1)
    weights = np.exp((squared[..., :1] - squared) / sigma**2)
    weights[weights < 1e-9] = 0
    return np.ascontiguousarray(order, np.uint8), np.ascontiguousarray(weights, np.float32)


class SpatialDocuments:
    """Given both tables the particles are independent, so none of them needs to be stored."""

    def __init__(
        self, grids: Sequence[np.ndarray], topics: int, alpha: float, particles: int, sigma: float
    ) -> None:
        self.alpha, self.particles = alpha, particles
        self.nearest, self.weights = neighbourhoods(sigma)
        self.shapes = np.array([grid.shape for grid in grids])
        self.words = np.concatenate([grid.ravel() for grid in grids]).astype(np.uint16)
        self.word_starts = np.cumsum([0, *self.shapes.prod(axis=1)])
        blocks = -(-self.shapes // len(self.weights))
        self.document_starts = np.cumsum([0, *blocks.prod(axis=1)])
        self.document_topic = np.zeros((self.document_starts[-1], topics), np.int32)

    def sweep(
        self, images: range, word_topic: np.ndarray, streams: np.ndarray, number: int
    ) -> np.ndarray:
        return _sweep(
            *(self.words, self.word_starts, self.shapes, self.document_topic, self.document_starts),
            *(self.nearest, self.weights, self.particles),
            *(word_topic, self.alpha, streams, number, images.start, images.stop),
        )

    def patch_priors(self, image: int, theta: np.ndarray) -> np.ndarray:
        rows, columns = self.shapes[image]
        return _patch_priors(rows, columns, self.nearest, self.weights, theta)


@bare_kernel
def _block_documents(
    y: int, x: int, down: int, across: int, documents: np.ndarray, exists: np.ndarray
) -> None:
    """Fill in the documents around a block; those beyond the image weigh nothing."""
    for i in range(_SIDE**2):
        row, column = y + i // _SIDE - _REACH, x + i % _SIDE - _REACH
        inside = 0 <= row < down and 0 <= column < across
        documents[i] = row * across + column if inside else 0
        exists[i] = inside


@kernel
def _patch_priors(
    rows: int, columns: int, nearest: np.ndarray, weights: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    spacing = len(weights)
    down, across = -(-rows // spacing), -(-columns // spacing)
    priors = np.zeros((rows, columns, theta.shape[1]), np.float32)
    around, exists = np.empty(_SIDE**2, np.uint64), np.empty(_SIDE**2, np.float32)
    for y in range(rows):
        for x in range(columns):
            if x % spacing == 0:
                _block_documents(y // spacing, x // spacing, down, across, around, exists)
            for j in range(NEIGHBOURS):
                i = nearest[y % spacing, x % spacing, j]
                closeness = weights[y % spacing, x % spacing, j] * exists[i]
                for k in range(theta.shape[1]):
                    priors[y, x, k] += closeness * theta[around[i], k]
    return priors


@kernel
def _sweep(
    words: np.ndarray,
    word_starts: np.ndarray,
    shapes: np.ndarray,
    document_topic: np.ndarray,
    document_starts: np.ndarray,
    nearest: np.ndarray,
    weights: np.ndarray,
    particles: int,
    word_topic: np.ndarray,
    alpha: float,
    streams: np.ndarray,
    number: int,
    first: int,
    stop: int,
) -> np.ndarray:
    counts = np.zeros(word_topic.shape, np.int64)
    spacing, width = len(weights), -(-word_topic.shape[1] // LANES) * LANES
    around, exists = np.empty(_SIDE**2, np.uint64), np.empty(_SIDE**2, np.float32)
    # Cumulative weights, padded to whole vectors with a value that is never below a draw.
    by_document = np.full(LANES, np.inf, np.float32)
    by_topic = np.full(NEIGHBOURS * width, np.inf, np.float32)
    documents = np.empty(NEIGHBOURS, np.uint64)
    fractions = np.empty(2 * particles * spacing, np.float32)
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
            grid, theta, word_topic, nearest, weights, particles,
            substream(streams[image], 2 * number + 1), own, counts,
            around, exists, documents, by_document, by_topic, fractions,
        )  # fmt: skip
    return counts


@bare_kernel
def _draw_particles(
    grid: np.ndarray,
    theta: np.ndarray,
    word_topic: np.ndarray,
    nearest: np.ndarray,
    weights: np.ndarray,
    particles: int,
    stream: int,
    document_topic: np.ndarray,
    counts: np.ndarray,
    around: np.ndarray,
    exists: np.ndarray,
    documents: np.ndarray,
    by_document: np.ndarray,
    by_topic: np.ndarray,
    fractions: np.ndarray,
) -> None:
    """Each particle draws its document, then its topic there, from its patch's one table.

    Indices are unsigned to spare the checks for negative ones.
    """
    (rows, columns), spacing = grid.shape, len(weights)
    down, across = -(-rows // spacing), -(-columns // spacing)
    topics, width = np.uint64(theta.shape[1]), np.uint64(len(by_topic) // NEIGHBOURS)
    one, position = np.uint64(1), 0
    for block in range(down * across):
        top, left = block // across * spacing, block % across * spacing
        _block_documents(block // across, block % across, down, across, around, exists)
        for y in range(min(spacing, rows - top)):
            patches = min(spacing, columns - left)
            _fill_fractions(fractions, patches * particles, stream, position)
            position += patches * particles
            drawn = np.uint64(0)
            for x in range(patches):
                word, total = grid[top + y, left + x], np.float32(0)
                for j in range(np.uint64(NEIGHBOURS)):
                    document = documents[j] = around[nearest[y, x, j]]
                    running = np.float32(0)
                    for k in range(topics):
                        running += theta[document, k] * word_topic[word, k]
                        by_topic[j * width + k] = running
                    total += running * weights[y, x, j] * exists[nearest[y, x, j]]
                    by_document[j] = total
                for _ in range(particles):
                    j = count_below(by_document, 0, fractions[drawn] * total)
                    limit = fractions[drawn + one] * by_topic[j * width + topics - one]
                    drawn += one + one
                    topic = count_all_below(by_topic, j * width, width, limit)
                    document_topic[documents[j], topic] += 1
                    counts[word, topic] += 1


@bare_kernel
def _fill_fractions(fractions: np.ndarray, pairs: int, stream: int, position: int) -> None:
    """Pairs of 24-bit numbers in (0, 1]."""
    for i in range(pairs):
        bits = random_bits(stream, position + i)
        for half in range(2):
            low = np.int32(bits >> np.uint64(32 * half) & np.uint64(0xFFFFFF))
            fractions[2 * i + half] = np.float32(low + 1) * np.float32(2.0**-24)
