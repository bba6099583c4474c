"""Splitting a large grid of tokens into tiles, as attention costs the square of their number."""

from itertools import product

import numpy as np

from tmseg.features.tiling import Span, Tile, faded, spans, whole

# The side of the largest square that goes through in one piece.
WHOLE = 64
TILE = 48
OVERLAP = 12


def layout(rows: int, columns: int, blended: bool) -> list[Tile]:
    if not blended:
        return list(product(_cut(rows), _cut(columns)))
    if rows * columns <= WHOLE**2:
        return [(whole(rows), whole(columns))]
    return list(product(faded(rows, TILE, OVERLAP), faded(columns, TILE, OVERLAP)))


def _cut(length: int) -> list[Span]:
    """Release 0.1.0's tiles, on which its models' results depend. Each token comes from one."""
    if length <= WHOLE:
        return [whole(length)]
    starts = [*range(0, length - WHOLE, WHOLE - OVERLAP), length - WHOLE]
    seams = [start + OVERLAP // 2 for start in starts[1:]]
    owner = np.searchsorted(seams, np.arange(length), side="right")
    return spans(length, starts, [owner[s : s + WHOLE] == i for i, s in enumerate(starts)])
