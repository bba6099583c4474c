"""From embedded images and their targets to a model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from tmseg.core.records import VOID
from tmseg.parallel import Workers
from tmseg.supervised.choosing import simplest_best
from tmseg.supervised.crops import Sheet
from tmseg.supervised.head import Head
from tmseg.supervised.holdout import (
    FEWEST_IMAGES,
    FOLDS,
    Fit,
    HeldOut,
    fold_to_test,
    folds_of,
    labels_within,
)
from tmseg.supervised.model import Model
from tmseg.supervised.patchwork import pixels_tell
from tmseg.supervised.proportions import with_true_proportions
from tmseg.supervised.readout import FINER, Moments, read_out, to_space, token_targets
from tmseg.supervised.task import ClassTask, Example, Task
from tmseg.supervised.training import Trainer

_PENALTY = 5e-4
# In the read-out, a class weighs its size to the power of minus this: from two classes to six.
_BALANCE = 0.5, 0.7
# Examples past this much memory only add to the read-out's sums.
_KEPT_BYTES = 500 << 20
# The share of the steps that one fold is held out for.
_HELD_STEPS = 0.8


def fit(
    examples: Iterable[Example],
    task: Task,
    workers: Workers,
    seed: int = 0,
    steps: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Fit:
    """The read-out, and unless `steps` is 0, the head.

    `progress` is told the share of the steps done, and may raise to cancel.
    """
    rest = iter(examples)
    kept = list(_first(rest))
    folds, sizes, readouts = _readouts(kept, rest, task, workers)
    sheets = [_sheet(example, own, readouts) for example, own in zip(kept, folds)]
    head = Head.untrained([sheet.bands for sheet in sheets], len(task.gains), seed)
    by_pixel = steps != 0 and isinstance(task, ClassTask) and _pixels_tell(sheets, folds)
    trainer = Trainer(head, task, steps, seed, workers, progress, by_pixel)
    held_out, held_shares, is_shifted = list[HeldOut](), np.zeros(task.classes), True

    def finished(fold: int, taught: list[Sheet]) -> Model:
        if steps == 0:
            return Model(task, readouts[fold])
        token_area = kept[0].embedded.scale.patch ** 2 if isinstance(task, ClassTask) else None
        model = Model(task, readouts[fold], replace(head))
        return with_true_proportions(model, taught, token_area, workers)

    if (tested := fold_to_test(sizes)) is not None:
        others = [
            sheet._replace(targets=each.targets._replace(labels=labels_within(each, own != tested)))
            for sheet, each, own in zip(sheets, kept, folds)
        ]
        trainer.train(others, until=_HELD_STEPS)
        early = finished(tested, [each for each in others if (each.targets.labels != VOID).any()])
        held = [(e, labels_within(e, f == tested)) for e, f in zip(kept, folds) if tested in f]
        early, held_out = simplest_best(early, held, workers)
        held_shares = sizes[tested] / (sizes.sum(axis=0) + 1e-9)
        if not early.head:
            return Fit(replace(early, readout=readouts[VOID]), held_out, held_shares)
        is_shifted = early.shifts is not None
    trainer.train(sheets, until=1)
    model = finished(VOID, sheets) if is_shifted else Model(task, readouts[VOID], head)
    return Fit(model, held_out, held_shares)


def _readouts(
    kept: list[Example], rest: Iterator[Example], task: Task, workers: Workers
) -> tuple[list[np.ndarray], np.ndarray, dict[int, np.ndarray]]:
    """The tokens' folds, the (folds, classes) sizes, and the read-out without each fold.

    The read-out of everything is under VOID.
    """
    balance, folds = _balance(kept, task), []
    sums, sizes = dict[int, Moments](), np.zeros((FOLDS, task.classes))
    for number, example in enumerate(chain(kept, rest)):
        targets, shares = token_targets(example, task.classes)
        folds.append(own := folds_of(shares, number, len(kept)))
        views = [(example.embedded.tokens, targets, shares, own)]
        if mirror := example.mirror:
            views += [(mirror.embedded.tokens, *token_targets(mirror, task.classes), own[:, ::-1])]
        for fold in np.unique(own[own != VOID]).tolist():
            sizes[fold] += shares[own == fold].sum(axis=0) * (number < len(kept))
            for tokens, wanted, masses, places in views:
                part = Moments.of(tokens, wanted, (masses @ balance) * (places == fold))
                sums[fold] = sums[fold] + part if fold in sums else part
    total = reduce(add, sums.values())

    def without(fold: int) -> np.ndarray:
        return (total - sums[fold] if fold in sums and len(sums) > 1 else total).solve(_PENALTY)

    return folds, sizes, dict(zip([VOID, *sums], workers.gather(without, [VOID, *sums])))


def _pixels_tell(sheets: list[Sheet], folds: list[np.ndarray]) -> bool:
    bands, labels, unseen = zip(*((s.bands, s.targets.labels, s.maps[0]) for s in sheets))
    return pixels_tell(bands, labels, folds, unseen)


def _first(examples: Iterator[Example]) -> Iterator[Example]:
    size = 0
    for count, example in enumerate(examples, 1):
        yield example
        views = 2 if example.mirror else 1
        size += views * (example.embedded.bands.nbytes + example.embedded.tokens.nbytes)
        if size > _KEPT_BYTES and count >= FEWEST_IMAGES:
            return


def _balance(examples: list[Example], task: Task) -> np.ndarray:
    labels = (each.targets.labels for each in examples)
    sizes = sum(np.bincount(each[each != VOID], minlength=task.classes) for each in labels)
    return np.maximum(sizes / np.sum(sizes), 1e-4) ** -np.interp(task.classes, (2, 6), _BALANCE)


def _sheet(example: Example, folds: np.ndarray, readouts: dict[int, np.ndarray]) -> Sheet:
    tokens = example.embedded.tokens
    whole = read_out(readouts[VOID], tokens)
    unseen = whole.copy()
    for fold in np.unique(folds[folds != VOID]).tolist():
        unseen[folds == fold] = read_out(readouts[fold], tokens[folds == fold])
    maps = to_space(unseen, FINER), to_space(whole, FINER)
    return Sheet(example.embedded.bands, example.targets, maps)
