"""Checks of what callers pass in. The compiled samplers test no bounds themselves."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from tmseg.core.errors import DataError, SettingError
from tmseg.core.settings.topics import MAX_WORDS
from tmseg.topics.spectral import Graph

# Larger values would overflow float32 when they are squared and summed.
_LARGEST_VALUE = 1e15


def check_count(name: str, value: object, low: int, high: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and low <= int(value) <= high):
        raise SettingError(f"{name} must be a whole number from {low} to {high}, not {value!r}")


def as_numbers(name: str, values: object) -> np.ndarray:
    """An array of finite real numbers that is not empty."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} must be an array, but its rows differ in length") from error
    if array.dtype.kind not in "iuf" or not array.size:
        raise DataError(f"{name} must be an array of numbers that is not empty")
    if not max(float(array.max()), -float(array.min())) < _LARGEST_VALUE:
        raise DataError(f"{name} must be finite and of ordinary size, with no NaN")
    return array


def as_grids(grids: Sequence[np.ndarray], vocabulary: int) -> list[np.ndarray]:
    """Each image's words as a (rows, columns) int16 array."""
    check_count("vocabulary", vocabulary, 1, MAX_WORDS)
    if not hasattr(grids, "__len__") or not len(grids):
        raise DataError("grids must be a list with one grid of words for each image, at least one")
    arrays = [as_numbers("words", grid) for grid in grids]
    for grid in arrays:
        if grid.dtype.kind == "f" or grid.ndim != 2 or grid.min() < 0 or grid.max() >= vocabulary:
            raise DataError(f"words must be 2-D grids of integers from 0 to {vocabulary - 1}")
    return [grid.astype(np.int16, copy=False) for grid in arrays]


def as_keys(keys: Sequence[str] | None, images: int) -> list[str]:
    if keys is None:
        return [str(number) for number in range(images)]
    if isinstance(keys, str) or len(keys) != images:
        raise DataError(f"keys must be a list with one name for each of the {images} grids")
    return list(keys)


def check_affinity(affinity: Graph, vocabulary: int) -> None:
    if getattr(affinity, "shape", None) != (vocabulary, vocabulary):
        raise DataError(f"affinity must be an array of the shape ({vocabulary}, {vocabulary})")
    if not 0 <= affinity.min() <= affinity.max() < _LARGEST_VALUE:
        raise DataError("affinity must be finite and not negative")
