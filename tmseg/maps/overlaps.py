"""How many pixels the ids of two maps have in common, and what follows for numbered objects."""

import numpy as np

_HALF = np.int64(1 << 31)  # Added to an id, so that a negative one fits beside another.


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Sorted int64 rows of an id in `first`, an id in `second`, and their common pixels."""
    first, second = first.ravel(), second.ravel()
    changes = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    starts = np.flatnonzero(np.concatenate([[True], changes]))
    return summed(first[starts], second[starts], np.diff(starts, append=len(first)))


def summed(first: np.ndarray, second: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The columns of `overlaps` as a table with one row for each pair. Ids fit in 32 bits."""
    codes, rows = np.unique(first.astype(np.int64) << 32 | second + _HALF, False, True)
    totals = np.bincount(rows, pixels).astype(np.int64)
    return np.column_stack([codes >> 32, (codes & 0xFFFFFFFF) - _HALF, totals])


def totals(ids: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """For each row of a table, the pixels of all the rows with its id."""
    positions = np.unique(ids, return_inverse=True)[1]
    return np.bincount(positions, pixels)[positions]


def largest(rows: np.ndarray) -> np.ndarray:
    """Each first id's row with the most pixels: of objects and labels, each object's class."""
    rows = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    return rows[np.unique(rows[:, 0], return_index=True)[1]]
