"""What the public scoring functions ask of their arguments."""

from typing import Any

import numpy as np

from tmseg.core.checks import as_labels, as_map
from tmseg.core.errors import DataError


def label_map(value: Any, name: str) -> np.ndarray:
    """A map of ids as int32. Unlike `as_labels`, it takes floats that hold whole numbers."""
    if (array := as_map(value, name)).dtype.kind != "f":
        return as_labels(array, name)
    if (array % 1).any():
        raise DataError(f"{name} holds fractions, which cannot be label ids")
    return as_labels(array.astype(float).clip(-(2**40), 2**40).astype(np.int64), name)


def binary_map(value: Any, name: str) -> np.ndarray:
    """As bool, from a map of 0 and one other value."""
    array = as_map(value, name)
    if array.dtype != bool and not ((array == 0) | (array == max(array.max(), 1))).all():
        raise DataError(f"{name} must be a boolean map; threshold it first")
    return array.astype(bool, copy=False)


def strength_map(value: Any, name: str) -> np.ndarray:
    """A map of boundary strengths from 0 to 1."""
    array = as_map(value, name)
    if not (array.min() >= 0 and array.max() <= 1 + 1e-3):
        raise DataError(f"{name} must lie from 0 to 1; divide an 8-bit map by 255")
    return array


def rising(value: Any, name: str) -> np.ndarray:
    """A list of numbers that rise, as float64."""
    array = as_map(value, name, 1).astype(np.float64)
    if (np.diff(array) <= 0).any():
        raise DataError(f"{name} must rise")
    return array


def count_tables(value: Any, name: str, levels: int) -> np.ndarray:
    """(images, levels, 4), as `boundary_counts` gives them."""
    counts = as_map(value, name, 3)
    if counts.shape[1:] != (levels, 4):
        raise DataError(f"{name} must hold an array of shape ({levels}, 4) for each image")
    if counts.min() < 0 or (counts[..., 0::2] > counts[..., 1::2]).any():
        raise DataError(f"{name} must not be negative, nor match more pixels than there are")
    return counts


def same_shape(first: np.ndarray, second: np.ndarray) -> None:
    """Raise an error unless a prediction and its truth have one size."""
    if first.shape != second.shape:
        raise DataError(
            f"the prediction and the truth differ in size: {first.shape} and {second.shape}"
        )
