"""Following a plan: from embedded images and their targets to a read-out, head and corrections."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from tmseg.core.records import VOID
from tmseg.parallel import Workers
from tmseg.supervised.choosing import choose_parts
from tmseg.supervised.corrections import Evidence, fit_corrections
from tmseg.supervised.crops import TrainingImage
from tmseg.supervised.head import Head
from tmseg.supervised.holdout import (
    FEWEST_IMAGES,
    FOLDS,
    FitResult,
    HeldOut,
    fold_to_test,
    folds_of,
    labels_within,
)
from tmseg.supervised.model import Model
from tmseg.supervised.patchwork import bands_tell_the_class
from tmseg.supervised.plan import Plan
from tmseg.supervised.readout import FINER, Moments, read_out, to_space, token_targets
from tmseg.supervised.task import Example, Task
from tmseg.supervised.training import Trainer

# The read-out's ridge penalty for each token, tuned on the sets in docs/learn.md.
_PENALTY = 5e-4
# Rare classes get more weight in the read-out: size ** -exponent. The exponent rises from 0.5 for
# two classes to 0.7 for six or more, where rare classes make up more of the mean IoU.
_BALANCE_EXPONENTS = 0.5, 0.7
# Examples past this much memory add to the read-out's sums, but the head does not train on them.
_KEPT_BYTES = 500 << 20
# One fold is held out for this share of the steps. The rest let the head learn from that fold too.
_HELD_STEPS = 0.8
# Corrections are fitted on about this many pixels, which bounds the time of the head's passes.
_EVIDENCE_PIXELS = 2_500_000


def fit(
    examples: Iterable[Example],
    task: Task,
    plan: Plan,
    workers: Workers,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
) -> FitResult:
    """Fit the read-out, and the head and corrections that the plan asks for.

    One fold of the truth is held out at first. The model as it is then is tested on that fold, and
    loses any part that does harm there. What is left is trained to the end on all the truth.
    `progress` is told the share of the steps done, and may raise to cancel.
    """
    rest = iter(examples)
    kept = list(_within_memory(rest))
    folds, sizes, readouts = _readouts(kept, rest, task, workers)
    images = [_training_image(example, own, readouts) for example, own in zip(kept, folds)]
    head = Head.untrained([image.bands for image in images], len(task.gains), seed)
    with_patchwork = plan.may_patchwork and bands_tell_the_class(
        [
            (image.bands, image.targets.labels, own, image.maps[0])
            for image, own in zip(images, folds)
        ]
    )
    trainer = Trainer(head, task, plan, seed, workers, progress, with_patchwork)

    def trained(fold: int, taught: list[TrainingImage], until: float, corrected: bool) -> Model:
        if not plan.steps:
            return Model(task, readouts[fold])
        trainer.train(taught, until)
        # The copy drops any compiled graph, since training changes the weights in place.
        model = Model(task, readouts[fold], replace(head))
        return with_corrections(model, plan, taught, workers) if corrected else model

    held_out, held_shares, corrected = list[HeldOut](), np.zeros(task.classes), True
    if (tested := fold_to_test(sizes)) is not None:
        others = [
            image._replace(targets=each.targets._replace(labels=labels_within(each, own != tested)))
            for image, each, own in zip(images, kept, folds)
        ]
        held = [(e, labels_within(e, f == tested)) for e, f in zip(kept, folds) if tested in f]
        early = trained(tested, others, _HELD_STEPS, corrected)
        chosen, held_out = choose_parts(early, plan.may_drop, held, workers)
        held_shares = sizes[tested] / (sizes.sum(axis=0) + 1e-9)
        if not chosen.head:
            return FitResult(replace(chosen, readout=readouts[VOID]), held_out, held_shares)
        corrected = bool(chosen.corrections)
    return FitResult(trained(VOID, images, 1, corrected), held_out, held_shares)


def with_corrections(
    model: Model, plan: Plan, images: list[TrainingImage], workers: Workers
) -> Model:
    """The model with the plan's corrections, fitted on its maps of some of these images."""
    labelled = [image for image in images if (image.targets.labels != VOID).any()]
    # A new image lies between one that the read-out has seen and one that it has not, so each
    # image is taken with both kinds of map. An odd step through the list keeps both kinds.
    views = [(image, maps) for image in labelled for maps in image.maps]
    step = sum(image.targets.labels.size for image, _ in views) // _EVIDENCE_PIXELS
    views = views[:: step + step % 2 + 1]
    maps = workers.gather(lambda view: model.refine(view[0].bands, view[1]), views)
    log_odds = [each[..., : model.task.classes] for each in maps]
    evidence = Evidence(log_odds, [image.targets.labels for image, _ in views], plan.scale.patch**2)
    return replace(model, corrections=fit_corrections(plan.corrections, evidence))


def _readouts(
    kept: list[Example], rest: Iterator[Example], task: Task, workers: Workers
) -> tuple[list[np.ndarray], np.ndarray, dict[int, np.ndarray]]:
    """Each example's grid of folds, the (folds, classes) sizes, and the read-outs by fold.

    Under a fold's number is the read-out fitted without it; under VOID, the one fitted on all.
    """
    balance, folds = _class_weights(kept, task), []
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


def _within_memory(examples: Iterator[Example]) -> Iterator[Example]:
    """The first examples, up to `_KEPT_BYTES`. The others stay in the iterator."""
    size = 0
    for count, example in enumerate(examples, 1):
        yield example
        views = 2 if example.mirror else 1
        size += views * (example.embedded.bands.nbytes + example.embedded.tokens.nbytes)
        if size > _KEPT_BYTES and count >= FEWEST_IMAGES:
            return


def _class_weights(examples: list[Example], task: Task) -> np.ndarray:
    labels = (each.targets.labels for each in examples)
    sizes = sum(np.bincount(each[each != VOID], minlength=task.classes) for each in labels)
    exponent = np.interp(task.classes, (2, 6), _BALANCE_EXPONENTS)
    return np.maximum(sizes / np.sum(sizes), 1e-4) ** -exponent


def _training_image(
    example: Example, folds: np.ndarray, readouts: dict[int, np.ndarray]
) -> TrainingImage:
    """The example with the read-outs' maps of it, both as if unseen and as seen."""
    tokens = example.embedded.tokens
    whole = read_out(readouts[VOID], tokens)
    unseen = whole.copy()
    for fold in np.unique(folds[folds != VOID]).tolist():
        unseen[folds == fold] = read_out(readouts[fold], tokens[folds == fold])
    maps = to_space(unseen, FINER), to_space(whole, FINER)
    return TrainingImage(example.embedded.bands, example.targets, maps)
