"""What the public scoring functions ask of their arguments."""

from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID

_MAX_ID = np.iinfo(np.int32).max


def _array(value: Any, name: str, dimensions: int) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"{name} must be an array with rows of one length") from error
    if array.dtype.kind not in "biuf" or array.ndim != dimensions or not array.size:
        raise DataError(
            f"{name} must be a {dimensions}-D array of numbers that is not empty, "
            f"not {array.dtype} of shape {array.shape}"
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise DataError(f"{name} must not hold NaN or infinity")
    return array


def label_map(value: Any, name: str) -> np.ndarray:
    """As int32. Floats that hold whole numbers pass."""
    array = _array(value, name, 2)
    if not (float(array.min()) >= VOID and float(array.max()) <= _MAX_ID):
        raise DataError(f"{name} must hold ids from 0 to {_MAX_ID:,}, or -1 for void")
    labels = np.ascontiguousarray(array, np.int32)
    if array.dtype.kind == "f" and not np.array_equal(labels, array):
        raise DataError(f"{name} holds fractions, which cannot be label ids")
    return labels


def binary_map(value: Any, name: str) -> np.ndarray:
    """As bool, from a map of 0 and one other value."""
    array = _array(value, name, 2)
    if array.dtype != bool and not ((array == 0) | (array == max(array.max(), 1))).all():
        raise DataError(f"{name} must be a boolean map; threshold it first")
    return array.astype(bool, copy=False)


def strength_map(value: Any, name: str) -> np.ndarray:
    array = _array(value, name, 2)
    if not (array.min() >= 0 and array.max() <= 1 + 1e-3):
        raise DataError(f"{name} must lie from 0 to 1; divide an 8-bit map by 255")
    return array


def rising(value: Any, name: str) -> np.ndarray:
    array = _array(value, name, 1).astype(np.float64)
    if (np.diff(array) <= 0).any():
        raise DataError(f"{name} must rise")
    return array


def count_tables(value: Any, name: str, levels: int) -> np.ndarray:
    """(images, levels, 4), as `boundary_counts` gives them."""
    counts = _array(value, name, 3)
    if counts.shape[1:] != (levels, 4):
        raise DataError(f"{name} must hold an array of shape ({levels}, 4) for each image")
    if counts.min() < 0 or (counts[..., 0::2] > counts[..., 1::2]).any():
        raise DataError(f"{name} must not be negative, nor match more pixels than there are")
    return counts


def same_shape(first: np.ndarray, second: np.ndarray) -> None:
    if first.shape != second.shape:
        raise DataError(
            f"the prediction and the truth differ in size: {first.shape} and {second.shape}"
        )
