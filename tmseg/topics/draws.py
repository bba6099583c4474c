"""Random draws for the compiled samplers."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tmseg.kernels import bare_kernel, kernel, substream, uniform

LANES = 16
# Keeps products of probabilities clear of float32's slow subnormal range.
SMALLEST = 1e-12


@kernel
def draw_gamma(shape: float, stream: int) -> float:
    """Marsaglia and Tsang's method."""
    boost = 1.0
    if shape < 1:
        boost = math.exp(math.log(uniform(stream, 0)) / shape)
        if boost < 1e-30:
            return boost
        shape += 1
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    position = 1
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
            return d * v * boost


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


@intrinsic
def count_below(context: Any, values: Any, start: Any, limit: Any) -> Any:
    """How many of the `LANES` float32 values from `start` are below `limit`.

    On cumulative weights this is a categorical draw in one vector comparison. A loop with an
    early exit would mispredict its branch on nearly every draw.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        vector = ir.VectorType(ir.FloatType(), LANES)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        single = builder.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), LANES)(None)
        limits = builder.shuffle_vector(single, single, everywhere)
        below = builder.fcmp_ordered("<", builder.load(address, align=4), limits)
        bits = builder.zext(builder.bitcast(below, ir.IntType(LANES)), ir.IntType(64))
        return builder.ctpop(bits)

    return types.uint64(values, types.uint64, types.float32), generate


@bare_kernel
def count_all_below(values: np.ndarray, start: int, width: int, limit: float) -> np.uint64:
    """`count_below` over `width` values, a whole number of vectors."""
    count, offset = count_below(values, start, limit), np.uint64(LANES)
    while offset < np.uint64(width):
        count += count_below(values, np.uint64(start) + offset, limit)
        offset += np.uint64(LANES)
    return count
