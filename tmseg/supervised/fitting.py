"""From embedded images and their targets to a model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.records import VOID
from tmseg.parallel import Workers
from tmseg.supervised import unet
from tmseg.supervised.crops import Crops, Sheet
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.head import Head
from tmseg.supervised.holdout import FEWEST_IMAGES, FOLDS, HeldOut, fold_to_test, folds_of_parts
from tmseg.supervised.model import Model
from tmseg.supervised.readout import FINER, Moments, read_out, to_space, token_targets
from tmseg.supervised.task import Example, Task
from tmseg.supervised.training import STEPS, Trainer

_PENALTY = 5e-4
# In the read-out, a class weighs its size to the power of minus this.
_BALANCE = 0.3
# Examples past this much memory only add to the read-out's sums.
_KEPT_BYTES = 500 << 20
# The share of the steps that one fold is held out for.
_HELD_STEPS = 0.8


@dataclass(frozen=True)
class Fit:
    model: Model
    held_out: list[HeldOut]


def fit_readout(examples: Iterable[Example], task: Task) -> Model:
    """A model with no head, which takes a fraction of a second."""
    kept = list(examples)
    balance, sums = _balance(kept, task), []
    for example in kept:
        targets, shares = token_targets(example, task.classes)
        sums.append(Moments.of(example.embedded.tokens, targets, shares @ balance))
    return Model(task, reduce(add, sums).solve(_PENALTY))


def fit(
    examples: Iterable[Example],
    task: Task,
    workers: Workers,
    seed: int = 0,
    steps: int | None = None,
    progress: Callable[[float], object] = float,
) -> Fit:
    """The read-out and the head. `progress` is told the share done, and may raise to cancel."""
    rest = iter(examples)
    kept = list(_first(rest))
    balance, folds = _balance(kept, task), []
    sums, sizes = dict[int, Moments](), np.zeros((FOLDS, task.classes))
    for number, example in enumerate(chain(kept, rest)):
        targets, shares = token_targets(example, task.classes)
        own = np.full(shares.shape[:2], number % FOLDS)
        own = own if len(kept) >= FEWEST_IMAGES else folds_of_parts(shares, number)
        for fold in np.unique(own[own != VOID]).tolist():
            part = Moments.of(example.embedded.tokens, targets, (shares @ balance) * (own == fold))
            sums[fold] = sums[fold] + part if fold in sums else part
            sizes[fold] += shares[own == fold].sum(axis=0) * (number < len(kept))
        folds.append(own)
    total, tested = reduce(add, sums.values()), fold_to_test(sizes)
    systems = {VOID: total} | {n: total - sums[n] if len(sums) > 1 else total for n in sums}
    readouts = dict(zip(systems, workers.gather(lambda n: systems[n].solve(_PENALTY), [*systems])))
    sheets = [_sheet(example, own, readouts) for example, own in zip(kept, folds)]

    pixels = np.concatenate([sample_of(sheet.bands) for sheet in sheets])
    levels = np.stack([pixels.mean(axis=0), pixels.std(axis=0) + np.float32(1e-3)])
    channels = len(task.gains)
    weights = unet.initial(4 * levels.shape[1] + channels, channels, generator(seed, "head"))
    trainer = Trainer(Head(levels, weights), task, steps or STEPS, seed, workers)

    def train(sheets: list[Sheet], numbers: range) -> None:
        crops = Crops.of(sheets, levels[1])
        for number in numbers:
            trainer.step(number, crops)
            progress((number + 1) / trainer.steps)

    held_out, done = [], 0
    if tested is not None:
        done = round(_HELD_STEPS * trainer.steps)
        train([_only(sheet, own != tested) for sheet, own in zip(sheets, folds)], range(done))
        early = Model(task, readouts[tested], Head(levels, weights))
        held_out = [
            HeldOut(each, early.predict_maps(each.embedded), _only(sheet, own == tested).targets[0])
            for each, sheet, own in zip(kept, sheets, folds)
            if (own == tested).any()
        ]
    train(sheets, range(done, trainer.steps))
    return Fit(Model(task, readouts[VOID], trainer.head), held_out)


def _first(examples: Iterator[Example]) -> Iterator[Example]:
    size = 0
    for count, example in enumerate(examples, 1):
        yield example
        size += example.embedded.bands.nbytes + example.embedded.tokens.nbytes
        if size > _KEPT_BYTES and count >= FEWEST_IMAGES:
            return


def _balance(examples: list[Example], task: Task) -> np.ndarray:
    labels = (each.targets.labels for each in examples)
    sizes = sum(np.bincount(each[each != VOID], minlength=task.classes) for each in labels)
    return np.maximum(sizes / np.sum(sizes), 1e-4) ** -_BALANCE


def _sheet(example: Example, folds: np.ndarray, readouts: dict[int, np.ndarray]) -> Sheet:
    tokens = example.embedded.tokens
    whole = read_out(readouts[VOID], tokens)
    unseen = whole.copy()
    for fold in np.unique(folds[folds != VOID]).tolist():
        unseen[folds == fold] = read_out(readouts[fold], tokens[folds == fold])
    maps = to_space(unseen, FINER), to_space(whole, FINER)
    return Sheet(example.embedded.bands, example.targets, maps)


def _only(sheet: Sheet, tokens: np.ndarray) -> Sheet:
    """With the labels of these tokens alone."""
    patch = len(sheet.bands) // len(tokens)
    labels = np.where(tokens.repeat(patch, 0).repeat(patch, 1), sheet.targets.labels, VOID)
    return sheet._replace(targets=sheet.targets._replace(labels=labels))
