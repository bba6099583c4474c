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


def as_map(values: Any, name: str) -> np.ndarray:
    """A 2-D map of finite numbers."""
    values = np.asarray(values)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "iubf":
        raise DataError(f"{name} must be a 2-D array of numbers")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise DataError(f"{name} must not hold NaN or infinity")
    return values
