"""Making a trained model's areas and counts true, as measured on the teaching images.

Training favours rare classes, which widens thin ones and leaves specks. People publish both.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmseg.core.records import VOID
from tmseg.parallel import Workers
from tmseg.supervised.bridges import bridge_lags
from tmseg.supervised.crops import Sheet
from tmseg.supervised.model import Model
from tmseg.supervised.specks import drop_specks, speck_sizes

_MOST_PIXELS, _SAMPLED_VALUES = 2_500_000, 600_000
# A class with fewer labelled pixels than this is left as it is.
_ENOUGH_PIXELS = 300
_ROUNDS, _MOST_SHIFT = 20, 2


def with_true_proportions(
    model: Model, sheets: Sequence[Sheet], token_area: int | None, workers: Workers
) -> Model:
    """With a `token_area`, the model also drops specks of up to that size, and mends lines."""
    count = model.task.classes
    # A new image lies between one that the read-out has seen and one that it has not.
    views = [(sheet, maps) for sheet in sheets for maps in sheet.maps]
    step = sum(sheet.targets.labels.size for sheet, _ in views) // _MOST_PIXELS
    views = views[:: step + step % 2 + 1]  # An odd step takes both kinds.
    truths = [sheet.targets.labels for sheet, _ in views]
    maps = workers.gather(lambda view: model.corrected(view[0].bands, view[1])[..., :count], views)
    every = sum(np.count_nonzero(each != VOID) for each in truths) * count // _SAMPLED_VALUES + 1
    true = np.concatenate([each[each != VOID][::every] for each in truths])

    def shifted() -> np.ndarray:
        log_odds = np.vstack([own[each != VOID][::every] for own, each in zip(maps, truths)])
        shifts = _area_shifts(log_odds, true, _ENOUGH_PIXELS / every)
        for own in maps:
            own += shifts
        return shifts

    shifts = shifted()
    if not token_area:
        return replace(model, shifts=shifts)
    specks = speck_sizes([own.argmax(axis=2) for own in maps], truths, count, token_area)
    for own in maps:
        drop_specks(own, specks)
    # The specks took some area with them.
    shifts = (shifts + shifted()).clip(-_MOST_SHIFT, _MOST_SHIFT)
    return replace(model, shifts=shifts, specks=specks, bridges=bridge_lags(maps, truths))


def _area_shifts(log_odds: np.ndarray, true: np.ndarray, enough: float) -> np.ndarray:
    """What to add to (pixels, classes) log-odds, so that each class wins its true area."""
    count = log_odds.shape[1]
    sizes, shifts = np.bincount(true, minlength=count), np.zeros(count, np.float32)
    for _ in range(_ROUNDS):
        found = np.bincount((log_odds + shifts).argmax(axis=1), minlength=count)
        shifts += np.log((sizes + 1) / (found + 1)) * (sizes >= enough)
        shifts.clip(-_MOST_SHIFT, _MOST_SHIFT, out=shifts)
    return shifts
