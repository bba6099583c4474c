"""The ids of a label map: which are in use, and where they change."""

import numpy as np

from tmseg.core.checks import as_labels, as_map
from tmseg.core.records import VOID


def compact(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids in use, VOID always first, and the map as int32 positions among them."""
    labels = as_labels(labels)
    changes = labels[:, 1:][labels[:, 1:] != labels[:, :-1]]
    ids = np.unique(np.concatenate([[VOID], labels[:, 0], changes], dtype=np.int32))
    if ids[-1] >= labels.size:
        return ids, ids.searchsorted(labels).astype(np.int32)
    positions = np.zeros(ids[-1] + 2, np.int32)  # VOID reads the last one.
    positions[ids] = np.arange(len(ids))
    return ids, positions[labels]


def label_boundaries(labels: np.ndarray) -> np.ndarray:
    """Mark a pixel if the 2x2 block of which it is the top left holds more than one label."""
    labels = as_map(labels, "labels")
    padded = np.pad(labels, ((0, 1), (0, 1)), "edge")
    return (labels != padded[1:, :-1]) | (labels != padded[:-1, 1:]) | (labels != padded[1:, 1:])
