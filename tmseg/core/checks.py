"""Checks on the arrays that callers pass. Compiled loops trust whatever gets through."""

from typing import Any

import numpy as np

from tmseg.core.errors import DataError

_LARGEST_ID = np.iinfo(np.int32).max


def as_labels(labels: Any, name: str = "labels") -> np.ndarray:
    """A 2-D map of ids as contiguous int32, with no id changed."""
    labels = np.asarray(labels)
    if labels.ndim != 2 or not labels.size or labels.dtype.kind not in "iub":
        raise DataError(f"{name} must be a 2-D array of integers")
    if labels.min() < -1 or labels.max() > _LARGEST_ID:
        raise DataError(f"{name} must hold ids from 0 to {_LARGEST_ID:,}, or -1 for void")
    return np.ascontiguousarray(labels, np.int32)


def as_map(values: Any, name: str, dimensions: int = 2) -> np.ndarray:
    """An array of finite numbers that is not empty. A map has two `dimensions`."""
    try:
        array = np.asarray(values)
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
