"""Following a plan: from embedded images and their targets to a read-out, head and corrections."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.network import MAPS, exposure_of
from tmseg.parallel import Workers
from tmseg.supervised.choosing import choose_parts
from tmseg.supervised.corrections import Evidence, fit_corrections
from tmseg.supervised.crops import TrainingImage
from tmseg.supervised.cross_fitting import cross_fit
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.holdout import (
    FitResult,
    HeldOut,
    fold_to_test,
    labels_within,
)
from tmseg.supervised.model import Model
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.patchwork import bands_tell_the_class
from tmseg.supervised.plan import Plan
from tmseg.supervised.task import ClassTask, Example
from tmseg.supervised.training import Trainer

# One fold is held out for this share of the steps. The rest let the head learn from that fold too.
_HELD_STEPS = 0.8
# Corrections are fitted on about this many pixels, which bounds the time of the head's passes.
_EVIDENCE_PIXELS = 2_500_000


def fit(
    examples: Iterable[Example],
    task: ClassTask,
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
    kept, folds, sizes, readouts, maps = cross_fit(examples, task.classes, workers)
    images = [TrainingImage(e.embedded.bands, e.targets.labels, own) for e, own in zip(kept, maps)]
    pixels = np.concatenate([sample_of(image.bands) for image in images])
    exposure = exposure_of(pixels, apart=pixels.shape[1] != 3)
    head = NetworkHead.started(exposure, np.zeros((MAPS, len(task.gains))))
    with_patchwork = plan.may_patchwork and bands_tell_the_class(
        [(image.bands, image.labels, own, image.maps[0]) for image, own in zip(images, folds)]
    )
    trainer = Trainer(head, task.classes, plan, seed, workers, progress, with_patchwork)

    def trained(fold: int, taught: list[TrainingImage], until: float, corrected: bool) -> Model:
        if not plan.steps:
            return Model(task, readouts[fold])
        trainer.train(taught, until)
        model = Model(task, readouts[fold], head.copy())
        return with_corrections(model, plan, taught, workers) if corrected else model

    held_out, held_shares, corrected = list[HeldOut](), np.zeros(task.classes), True
    if (tested := fold_to_test(sizes)) is not None:
        others = [
            image._replace(labels=labels_within(each, own != tested))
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
    labelled = [image for image in images if (image.labels != VOID).any()]
    # A new image lies between one that the read-out has seen and one that it has not, so each
    # image is taken with both kinds of map. An odd step through the list keeps both kinds.
    views = [(image, maps) for image in labelled for maps in image.maps]
    step = sum(image.labels.size for image, _ in views) // _EVIDENCE_PIXELS
    views = views[:: step + step % 2 + 1]
    maps = workers.gather(lambda view: model.refine(view[0].bands, view[1]), views)
    log_odds = [each[..., : model.task.classes] for each in maps]
    evidence = Evidence(log_odds, [image.labels for image, _ in views], plan.scale.patch**2)
    return replace(model, corrections=fit_corrections(plan.corrections, evidence))
