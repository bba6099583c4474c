"""The majority vote inside regions."""

import numpy as np

from tmseg.core.checks import as_labels
from tmseg.core.errors import DataError
from tmseg.core.records import VOID


def vote(labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Give every pixel of a region the region's most frequent label; a tie goes to the lowest.

    Both are integer arrays of one shape. Void labels (-1) do not vote, so a sparse sample fills
    its region. Pixels of void regions, and regions with no voter, keep their labels.
    """
    labels, regions = as_labels(labels), as_labels(regions, "regions")
    if labels.shape != regions.shape:
        raise DataError(f"labels of shape {labels.shape} do not fit regions of {regions.shape}")
    voting = (labels != VOID) & (regions != VOID)
    if not voting.any():
        return labels.astype(np.int32)
    base = int(labels.max()) + 1
    pairs, counts = np.unique(
        regions[voting].astype(np.int64) * base + labels[voting], return_counts=True
    )
    region, label = np.divmod(pairs, base)
    order = np.lexsort((-counts, region))
    voted, first = np.unique(region[order], return_index=True)
    position = np.minimum(voted.searchsorted(regions), len(voted) - 1)
    return np.where(voted[position] == regions, label[order][first][position], labels).astype(
        np.int32
    )
