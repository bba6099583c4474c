"""Taking a model's arrays from a file that may be damaged."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class StoredArrays(NamedTuple):
    """A stored model's arrays, which are handed out only after a check."""

    arrays: Mapping[str, np.ndarray]

    def checked(
        self, name: str, *shape: int, low: float = -1e30, high: float = 1e30, kind: str = "f4"
    ) -> np.ndarray:
        """The named array. It raises ValueError for another shape or type, or a value outside."""
        array = self.arrays[name]
        if array.shape != shape or array.dtype != kind:
            raise ValueError(f"'{name}' does not fit the model's features")
        if not ((array >= low) & (array <= high)).all():
            raise ValueError(f"'{name}' holds values out of range")
        return array
