"""Bridges: thin classes, such as cracks and vessels, stay whole where they are faint."""

from collections.abc import Sequence

import cv2
import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.iou import iou

# A lag is how far a class's log-odds may lie below the winner's along a bridge. These are tried.
# All the values here were tuned on the cracks and vessels of docs/learn.md.
_LAGS = 1.5, 3.0
# A class is thin if a square of this side fits around less than this share of its pixels.
_SIDE, _MOST_THICK = 7, 0.25
# A lag is taken if it cuts the number of pieces to this share, and costs at most this much IoU.
_FEWER, _MOST_LOSS = 0.85, 0.005


def bridge_lags(maps: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> np.ndarray:
    """For each class of the (h, w, classes) maps, the lag that mends it best, or 0."""
    lags, square = np.zeros(maps[0].shape[2], np.float32), np.ones((_SIDE, _SIDE), np.uint8)
    for kind in range(len(lags)):
        true = [each == kind for each in truths]
        area = sum(map(np.count_nonzero, true))
        if sum(cv2.erode(each.view(np.uint8), square).sum() for each in true) >= _MOST_THICK * area:
            continue
        leads, fewest = [_lead(each, kind) for each in maps], _count_pieces(true)
        pieces, plain = _pieces_and_iou([lead > 0 for lead in leads], truths, kind)
        for lag in _LAGS:
            left, mended = _pieces_and_iou([_bridged(lead, lag) for lead in leads], truths, kind)
            if fewest <= left < _FEWER * pieces and mended > plain - _MOST_LOSS:
                lags[kind], pieces = lag, left
    return lags


def add_bridges(log_odds: np.ndarray, lags: np.ndarray) -> None:
    """Let each class win along its bridges, in the (h, w, classes) maps themselves."""
    for kind in np.flatnonzero(lags).tolist():
        lead = _lead(log_odds, kind)
        bridges = _bridged(lead, lags[kind]) & (lead <= 0)
        log_odds[..., kind][bridges] += 0.1 - lead[bridges]


def _lead(log_odds: np.ndarray, kind: int) -> np.ndarray:
    """How far a class's log-odds lie above the best of the others'."""
    return log_odds[..., kind] - np.delete(log_odds, kind, axis=2).max(axis=2)


def _bridged(lead: np.ndarray, lag: float) -> np.ndarray:
    """Where the class wins, and the centre lines of its faint parts that run on from there."""
    from skimage.morphology import skeletonize

    wins = lead > 0
    count, pieces = cv2.connectedComponents((wins | skeletonize(lead > -lag)).view(np.uint8))
    return (np.bincount(pieces[wins], minlength=count) > 0)[pieces]


def _pieces_and_iou(
    found: list[np.ndarray], truths: Sequence[np.ndarray], kind: int
) -> tuple[int, float]:
    """The number of pieces and their IoU, among the labelled pixels."""
    found = [each & (true != VOID) for each, true in zip(found, truths)]
    masks = [(each & (true == kind), each, true == kind) for each, true in zip(found, truths)]
    areas = np.sum([[np.count_nonzero(mask) for mask in three] for three in masks], axis=0)
    return _count_pieces(found), float(iou(*areas))


def _count_pieces(masks: list[np.ndarray]) -> int:
    return sum(cv2.connectedComponents(each.view(np.uint8))[0] - 1 for each in masks)
