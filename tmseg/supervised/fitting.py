"""Following a plan: from embedded images and their targets to a read-out, head and corrections."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.network import MAPS, exposure_of
from tmseg.maps.iou import iou
from tmseg.parallel import Workers
from tmseg.supervised.choosing import choose_parts
from tmseg.supervised.corrections import AreaShifts, Evidence, fit_corrections
from tmseg.supervised.crops import TrainingImage
from tmseg.supervised.cross_fitting import cross_fit
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.holdout import (
    FitResult,
    HeldOut,
    class_counts,
    fold_to_test,
    labels_within,
)
from tmseg.supervised.model import Model
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.plan import Plan
from tmseg.supervised.prospects import Prospects
from tmseg.supervised.readout import FINER
from tmseg.supervised.task import ClassTask, Example
from tmseg.supervised.training import Trainer

# One fold is held out for this share of the steps. The rest let the head learn from that fold too.
_HELD_STEPS = 0.8
# Corrections are fitted on about this many pixels, which bounds the time of the head's passes.
_EVIDENCE_PIXELS = 2_500_000
# With more images than this, one fold less hardly changes the read-out.
_FEW_IMAGES = 12
# Where this share of the read-out's errors is detail too fine for tokens, the head may not need
# them. That is tested after a share of the steps, and the read-out stays if it adds this mean IoU.
# A smaller gain is made up by the rest of the training, in which no crop has maps.
_MOSTLY_FINE, _TRIAL_STEPS, _READOUT_GAIN = 0.75, 0.4, 0.015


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
    prospects = Prospects.of(images, folds)
    if "head" in plan.may_skip and not prospects.are_worth_a_head:
        task = replace(task, by_colour=True)
        plan = replace(plan, steps=0, corrections=(AreaShifts.name,), may_drop=("corrections",))
    pixels = np.concatenate([sample_of(image.bands) for image in images])
    exposure = exposure_of(pixels, apart=pixels.shape[1] != 3)
    head = NetworkHead.started(exposure, np.zeros((MAPS, len(task.gains))))
    with_patchwork = plan.may_patchwork and prospects.bands_tell_the_class
    trainer = Trainer(head, task.classes, plan, seed, workers, progress, with_patchwork)
    may_go_alone = "read-out" in plan.may_skip and prospects.too_fine > _MOSTLY_FINE

    def trained(fold: int, taught: list[TrainingImage], until: float, corrected: bool) -> Model:
        if plan.steps and may_go_alone and not trainer.done:
            # A third of the crops have no maps, so that the head can be tried both ways.
            trainer.train(2 * taught + [image.without_maps() for image in taught], _TRIAL_STEPS)
            trainer.is_alone = not _readout_helps(Model(task, head=head.copy()), images, workers)
        if trainer.is_alone:
            taught = [image.without_maps() for image in taught]
        if plan.steps:
            trainer.train(taught, until)
        readout = None if trainer.is_alone else readouts[fold]
        model = Model(task, readout, head.copy() if plan.steps else None)
        return with_corrections(model, plan, taught, workers) if corrected else model

    held_out, held_shares = list[HeldOut](), np.zeros(task.classes)
    corrected = bool(plan.corrections)
    if (tested := fold_to_test(sizes)) is not None:
        others = [
            image._replace(labels=labels_within(each, own != tested))
            for image, each, own in zip(images, kept, folds)
        ]
        held = [(e, labels_within(e, f == tested)) for e, f in zip(kept, folds) if tested in f]
        early = trained(tested, others, _HELD_STEPS, corrected)
        may_drop = [part for part in plan.may_drop if part != "head" or not trainer.is_alone]
        chosen, held_out = choose_parts(early, may_drop, held, workers)
        held_shares = sizes[tested] / (sizes.sum(axis=0) + 1e-9)
        if plan.steps and not chosen.head:
            return FitResult(replace(chosen, readout=readouts[VOID]), held_out, held_shares)
        corrected = bool(chosen.corrections)
    return FitResult(trained(VOID, images, 1, corrected), held_out, held_shares)


def _readout_helps(model: Model, images: list[TrainingImage], workers: Workers) -> bool:
    """Whether the head does better with maps from read-outs that had not seen these images."""
    some = images[:: 2 * sum(image.labels.size for image in images) // _EVIDENCE_PIXELS + 1]

    def mean_iou(views: list[TrainingImage]) -> float:
        maps = workers.gather(lambda view: model.refine(view.bands, view.maps[0]), views)
        # The areas are matched first, since a half-trained head draws thin classes too wide.
        shifts = AreaShifts.fit(Evidence(maps, [view.labels for view in views], 0)).values
        counts = np.zeros((3, model.task.classes))
        for (_, labels, _), own in zip(views, maps):
            known = labels != VOID
            counts += class_counts(labels[known], (own[known] + shifts).argmax(axis=1), len(shifts))
        return float(iou(*counts[:, counts[1] > 0]).mean())

    return mean_iou(some) > mean_iou([image.without_maps() for image in some]) + _READOUT_GAIN


def with_corrections(
    model: Model, plan: Plan, images: list[TrainingImage], workers: Workers
) -> Model:
    """The model with the plan's corrections, fitted on its maps of some of these images."""
    labelled = [image for image in images if (image.labels != VOID).any()]
    # A read-out that lacks one of a few images is much the worse for it. A new image then lies
    # between one that it has seen and one that it has not, so each image is taken with both kinds
    # of map. An odd step through the list keeps both kinds.
    kinds = 2 if model.readout is not None and len(labelled) <= _FEW_IMAGES else 1
    views = [(image, maps) for image in labelled for maps in image.maps[:kinds]]
    if not model.head:  # The read-out's own maps are small, so every image can count.
        truths = [image.labels_at(maps.shape) for image, maps in views]
        evidence = Evidence([model.task.gains * maps for _, maps in views], truths, FINER**2)
        return replace(model, corrections=fit_corrections(plan.corrections, evidence))
    step = sum(image.labels.size for image, _ in views) // _EVIDENCE_PIXELS
    views = views[:: step + step % 2 + 1]
    maps = workers.gather(lambda view: model.refine(view[0].bands, view[1]), views)
    log_odds = [each[..., : model.task.classes] for each in maps]
    evidence = Evidence(log_odds, [image.labels for image, _ in views], plan.scale.patch**2)
    return replace(model, corrections=fit_corrections(plan.corrections, evidence))
