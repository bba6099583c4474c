"""Random draws for the compiled samplers."""

import math
from typing import NamedTuple

import numpy as np

from tmseg.core.compiler import bare_kernel, kernel
from tmseg.core.random_kernels import random_bits, substream, uniform
from tmseg.topics.words import lanes

_TICKETS = 2**30
# Keeps products of probabilities clear of float32's slow subnormal range.
SMALLEST = 1e-12


class Space(NamedTuple):
    """The memory that `draw_multinomials` works in."""

    weights: np.ndarray  # (tables, rows, LANES) float32, for the caller to fill
    drawn: np.ndarray  # the same shape, int32
    scales: np.ndarray
    tickets: np.ndarray


@kernel
def draw_gamma(shape: float, stream: int) -> float:
    """Marsaglia and Tsang's method, or Ahrens and Dieter's for a shape below 1."""
    if shape < 1:
        return _draw_small_gamma(shape, stream)
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    position = 0
    while True:
        a, b = 2 * uniform(stream, position) - 1, 2 * uniform(stream, position + 1) - 1
        u = uniform(stream, position + 2)
        position += 3
        radius = a * a + b * b
        if radius >= 1:
            continue
        normal = a * math.sqrt(-2 * math.log(radius) / radius)
        v = (1 + c * normal) ** 3
        if v > 0 and (
            u < 1 - 0.0331 * normal**4 or math.log(u) < normal**2 / 2 + d * (1 - v + math.log(v))
        ):
            return d * v


@kernel
def _draw_small_gamma(shape: float, stream: int) -> float:
    span, position = 1 + shape / math.e, 0
    while True:
        p, u = span * uniform(stream, position), uniform(stream, position + 1)
        position += 2
        if p <= 1:
            x = math.exp(math.log(p) / shape)
            if u <= 1 - x or u <= math.exp(-x):
                return x
        else:
            x = -math.log((span - p) / shape)
            if u <= x ** (shape - 1):
                return x


@kernel
def draw_dirichlet(counts: np.ndarray, prior: float, stream: int) -> np.ndarray:
    """One float32 distribution per row, from the Dirichlet posterior given its counts."""
    rows, width = counts.shape
    table = np.empty((rows, width), np.float32)
    gammas = np.empty(width)
    for row in range(rows):
        total = 0.0
        for k in range(width):
            gammas[k] = draw_gamma(counts[row, k] + prior, substream(stream, row * width + k))
            total += gammas[k]
        if total < 1e-25:
            # A tiny prior and no counts: all the mass is on one entry, any one alike.
            gammas[:] = 0
            gammas[int(uniform(stream, -1 - row) * width)] = total = 1.0
        for k in range(width):
            table[row, k] = max(gammas[k] / total, SMALLEST)
    return table


@kernel
def log_evidence(counts: np.ndarray, prior: float) -> float:
    """Log probability of each row's draws with the Dirichlet integrated out, summed over rows."""
    rows, width = counts.shape
    total = 0.0
    for row in range(rows):
        size = 0
        for count in counts[row]:
            if count:
                total += math.lgamma(count + prior) - math.lgamma(prior)
                size += count
        total += math.lgamma(width * prior) - math.lgamma(size + width * prior)
    return total


@kernel
def multinomial_space(tables: int, rows: int, draws: int) -> Space:
    """Room for this many tables of weights, with this many draws in all."""
    size = tables * rows * lanes.LANES
    raw = np.empty(2 * size + lanes.LANES, np.int32)
    # A vector that straddles two cache lines takes twice as long to move.
    aligned = raw[-np.int64(raw.ctypes.data) // 4 % lanes.LANES :]
    shape = tables, rows, lanes.LANES
    weights, drawn = aligned[:size].view(np.float32), aligned[size : 2 * size]
    scales, tickets = np.empty(tables, np.float32), np.empty(draws + 1, np.int32)
    return Space(weights.reshape(shape), drawn.reshape(shape), scales, tickets)


@bare_kernel
def draw_multinomials(space: Space, sizes: np.ndarray, stream: int) -> None:
    """Draw `sizes[i]` times from table i of `space.weights`, and count in `space.drawn`.

    A table's weights become consecutive ranges of integers, lane after lane, and a draw is a random
    integer, its ticket. One comparison tests it against a whole row, and no branch depends on it.
    Each step passes over all the tables, so that their long chains of arithmetic overlap.
    """
    weights, drawn, scales, tickets = space
    rows, none = weights.shape[1], lanes.repeat(np.int32(0))
    draws = 0
    for size in sizes:  # `sum` would make each run load SciPy's linear algebra.
        draws += size
    _fill_tickets(tickets, draws, stream)
    # The ranges overshoot by about a millionth, so that rounding leaves no ticket outside them.
    reach = np.float32(_TICKETS + 128 * (rows + 4))
    for table in range(len(sizes)):
        sums = lanes.repeat(np.float32(0))
        for row in range(table * rows, (table + 1) * rows):
            sums = lanes.add(sums, lanes.load(weights, row))
        scales[table] = reach / lanes.total(sums)
    for table in range(len(sizes)):
        scale, ends = lanes.repeat(scales[table]), none
        for row in range(table * rows, (table + 1) * rows):
            ends = lanes.add(ends, lanes.truncate(lanes.multiply(lanes.load(weights, row), scale)))
            lanes.store(drawn, row, ends)
        starts = lanes.subtract(lanes.accumulate(ends), ends)
        for row in range(table * rows, (table + 1) * rows):
            lanes.store(drawn, row, lanes.add(starts, lanes.load(drawn, row)))
    stop = np.uint64(0)
    for table in range(len(sizes)):
        first, stop, before = stop, stop + np.uint64(sizes[table]), none
        for row in range(table * rows, (table + 1) * rows):
            ends, below = lanes.load(drawn, row), none
            for ticket in range(first, stop):
                below = lanes.add(below, lanes.less(lanes.repeat(tickets[ticket]), ends))
            lanes.store(drawn, row, lanes.subtract(below, before))
            before = below
        top = lanes.subtract(lanes.load(drawn, table * rows), lanes.shift(before))
        lanes.store(drawn, table * rows, top)


@bare_kernel
def _fill_tickets(tickets: np.ndarray, count: int, stream: int) -> None:
    for pair in range((count + 1) // 2):
        bits = random_bits(stream, pair)
        tickets[2 * pair] = bits >> np.uint64(34)
        tickets[2 * pair + 1] = bits & np.uint64(_TICKETS - 1)
