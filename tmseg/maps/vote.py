"""The majority vote inside regions."""

import numpy as np

from tmseg.core.checks import as_labels
from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.maps.overlaps import largest, overlaps


def vote(labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Give every pixel of a region the region's most frequent label; a tie goes to the lowest.

    Both are integer arrays of one shape. Void labels (-1) do not vote, so a sparse sample fills
    its region. Pixels of void regions, and regions with no voter, keep their labels.
    """
    labels, regions = as_labels(labels), as_labels(regions, "regions")
    if labels.shape != regions.shape:
        raise DataError(f"labels of shape {labels.shape} do not fit regions of {regions.shape}")
    rows = overlaps(regions, labels)
    voted, winners, _ = largest(rows[(rows[:, :2] != VOID).all(axis=1)]).T.astype(np.int32)
    if not len(voted):
        return labels.copy()
    position = np.minimum(voted.searchsorted(regions), len(voted) - 1)
    return np.where(voted[position] == regions, winners[position], labels)
