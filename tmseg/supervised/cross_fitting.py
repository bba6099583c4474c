"""Fitting the read-out once without each fold, so that every image has maps as if it were new.

A head that saw only the read-out's maps of its own teaching images would trust them too much.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain
from operator import add
from typing import NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.unet import to_space
from tmseg.parallel import Workers
from tmseg.supervised.holdout import FEWEST_IMAGES, FOLDS, folds_of
from tmseg.supervised.readout import FINER, Moments, read_out, token_targets
from tmseg.supervised.task import Example

# The read-out's ridge penalty for each token, tuned on the sets in docs/learn.md.
_PENALTY = 5e-4
# Rare classes get more weight in the read-out: size ** -exponent. The exponent rises from 0.5 for
# two classes to 0.7 for six or more, where rare classes make up more of the mean IoU.
_BALANCE_EXPONENTS = 0.5, 0.7
# Examples past this much memory add to the read-out's sums, but the head does not train on them.
_KEPT_BYTES = 500 << 20


class CrossFitted(NamedTuple):
    """The read-outs, and the examples that were kept in memory with their folds and maps."""

    examples: list[Example]
    folds: list[np.ndarray]  # For each example, each token's fold, or VOID.
    sizes: np.ndarray  # (folds, classes): how much is labelled, in tokens.
    # Under a fold's number, the read-out fitted without it. Under VOID, the one fitted on all.
    readouts: dict[int, np.ndarray]
    # For each example, (FINER * rows, FINER * columns, channels) maps: first from read-outs that
    # had not seen its tokens, then from the one that was fitted on all.
    maps: list[tuple[np.ndarray, np.ndarray]]


def cross_fit(examples: Iterable[Example], classes: int, workers: Workers) -> CrossFitted:
    """Fit the read-outs on all the examples, whose targets may have extra maps."""
    rest = iter(examples)
    kept = list(_within_memory(rest))
    balance, folds = _class_weights(kept, classes), []
    sums, sizes = dict[int, Moments](), np.zeros((FOLDS, classes))
    for number, example in enumerate(chain(kept, rest)):
        targets, shares = token_targets(example, classes)
        folds.append(own := folds_of(shares, number, len(kept)))
        views = [(example.embedded.tokens, targets, shares, own)]
        if mirror := example.mirror:
            views += [(mirror.embedded.tokens, *token_targets(mirror, classes), own[:, ::-1])]
        for fold in np.unique(own[own != VOID]).tolist():
            sizes[fold] += shares[own == fold].sum(axis=0) * (number < len(kept))
            for tokens, wanted, masses, places in views:
                part = Moments.of(tokens, wanted, (masses @ balance) * (places == fold))
                sums[fold] = sums[fold] + part if fold in sums else part
    total = reduce(add, sums.values())

    def without(fold: int) -> np.ndarray:
        return (total - sums[fold] if fold in sums and len(sums) > 1 else total).solve(_PENALTY)

    readouts = dict(zip([VOID, *sums], workers.gather(without, [VOID, *sums])))
    maps = [_unseen_and_seen(each.embedded.tokens, own, readouts) for each, own in zip(kept, folds)]
    return CrossFitted(kept, folds[: len(kept)], sizes, readouts, maps)


def _within_memory(examples: Iterator[Example]) -> Iterator[Example]:
    """The first examples, up to `_KEPT_BYTES`. The others stay in the iterator."""
    size = 0
    for count, example in enumerate(examples, 1):
        yield example
        views = 2 if example.mirror else 1
        size += views * (example.embedded.bands.nbytes + example.embedded.tokens.nbytes)
        if size > _KEPT_BYTES and count >= FEWEST_IMAGES:
            return


def _class_weights(examples: list[Example], classes: int) -> np.ndarray:
    labels = (each.targets.labels for each in examples)
    sizes = sum(np.bincount(each[each != VOID], minlength=classes) for each in labels)
    exponent = np.interp(classes, (2, 6), _BALANCE_EXPONENTS)
    return np.maximum(sizes / np.sum(sizes), 1e-4) ** -exponent


def _unseen_and_seen(
    tokens: np.ndarray, folds: np.ndarray, readouts: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    whole = read_out(readouts[VOID], tokens)
    unseen = whole.copy()
    for fold in np.unique(folds[folds != VOID]).tolist():
        unseen[folds == fold] = read_out(readouts[fold], tokens[folds == fold])
    return to_space(unseen, FINER), to_space(whole, FINER)
