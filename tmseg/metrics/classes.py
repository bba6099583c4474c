"""Class scores: one label-by-class table for the whole set, and one Hungarian match on it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tmseg.maps.masks import compact
from tmseg.metrics.contingency import Contingency
from tmseg.records import VOID


class ClassScores(NamedTuple):
    """Means are over the classes present; a class that no label is matched to counts 0."""

    accuracy: float
    miou: float
    class_f1: float
    classes: dict[int, dict[str, float | int | None]]  # Class id: label, pixels, iou, f1.


def overlaps(table: Contingency, label_ids: np.ndarray) -> np.ndarray:
    """(n, 3) rows of label id, class id and pixels."""
    columns = label_ids[table.labels], table.region_ids[table.regions], table.counts
    return np.column_stack(columns).astype(np.int64)


def match_classes(labels: Iterable[np.ndarray], truths: Iterable[np.ndarray]) -> ClassScores:
    """The class scores of (H, W) label maps with shared ids. Void truth (-1) is left out."""
    return class_scores(
        overlaps(Contingency.of(positions, truth), ids)
        for (ids, positions), truth in zip(map(compact, labels), truths, strict=True)
    )


def class_scores(images: Iterable[np.ndarray]) -> ClassScores:
    """Match labels to classes one to one, from each image's `overlaps`."""
    from scipy import sparse
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    labels, classes, counts = np.concatenate(list(images)).T
    label_ids, columns = np.unique(labels, return_inverse=True)
    class_ids, rows = np.unique(classes, return_inverse=True)
    class_areas, label_areas = np.bincount(rows, counts), np.bincount(columns, counts)
    named = labels != VOID
    shape = len(class_ids), len(label_ids)
    table = sparse.csr_array((counts[named], (rows[named], columns[named])), shape, np.float64)
    # A private column of negligible weight lets each class stay unmatched.
    spare = sparse.eye_array(len(class_ids)) / (2 * len(class_ids))
    padded = sparse.hstack([table, spare], format="csr")
    padded.indices, padded.indptr = padded.indices.astype(np.int32), padded.indptr.astype(np.int32)
    every, partner = min_weight_full_bipartite_matching(padded, maximize=True)
    matched = partner < len(label_ids)
    common = np.where(matched, padded[every, partner], 0)
    both_areas = class_areas + np.where(matched, label_areas[partner * matched], 0)
    iou, f1 = common / (both_areas - common), 2 * common / both_areas
    each: dict[int, dict[str, float | int | None]] = {
        int(class_ids[i]): {
            "label": int(label_ids[partner[i]]) if matched[i] else None,
            "pixels": int(class_areas[i]),
            "iou": float(iou[i]),
            "f1": float(f1[i]),
        }
        for i in every
    }
    return ClassScores(
        float(common.sum() / counts.sum()), float(iou.mean()), float(f1.mean()), each
    )
