"""`learn`: images and their truth to a model of the user's classes or objects."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, Facts, Kind, LabelClass
from tmseg.core.records import VOID
from tmseg.core.settings.learning import MAX_LEARNT_CLASSES, LearnSettings
from tmseg.io.images.sources import Images
from tmseg.io.masks.class_lists import counted
from tmseg.io.masks.truth import TruthSet
from tmseg.metrics.objects import plain_object_scores
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.segmenters.teaching_set import MaskedImage, TeachingSet
from tmseg.stages.reading import with_fitted_view
from tmseg.stages.run import Run
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.estimate import Estimate
from tmseg.supervised.fitting import fit
from tmseg.supervised.holdout import FEWEST_IMAGES
from tmseg.supervised.magnification import CROPS, MagnificationRegressor, TaughtSize
from tmseg.supervised.model import Model
from tmseg.supervised.objects import ObjectTask
from tmseg.supervised.plan import Plan, SetSummary, plan
from tmseg.supervised.scale import Scale
from tmseg.supervised.storage import to_stored
from tmseg.supervised.strokes import fit_strokes
from tmseg.supervised.task import ClassTask, Example, Targets, Task
from tmseg.supervised.truth_summary import TruthSummary, varied_first

log = logging.getLogger(__name__)
Progress = Callable[[float], object]
Scores = dict[str, float]


def learn(
    images: Images,
    truth: TruthSet,
    settings: LearnSettings,
    max_side: int | None,
    run: Run,
    progress: Progress | None = None,
) -> ClassSegmenter:
    """Learn a model: summarise the truth, plan, embed the images, fit, and report the scores.

    `progress` is told the share of the training that is done, and may raise to cancel.
    """
    if truth.kind != Kind.LABELS or truth.classes is None:
        raise DataError(
            "--truth must be one mask of classes for each image, with ids that mean the same in "
            "all; for boundaries, use maxent-train"
        )
    taught = TeachingSet.of(_with_truth(images, truth, run), truth, run)
    summaries = _summaries(taught, settings.objects)
    ids = np.array(sorted({id_ for each in summaries.values() for id_ in each.pixels}), np.int32)
    backbone = run.backbone(settings.features)
    summary = _set_summary(taught, summaries, backbone.is_network, settings.objects)
    view = taught.images.settings.view
    mix = np.array(view.mix).T if view and view.mix else None
    embedder = Embedder.fitted(backbone, [each.sample for each in summaries.values()], mix)

    route = plan(summary, settings, max_side)
    task = _task(route, summary.truth, ids)
    size, alike = _typical_size(taught, list(summaries))
    model = Model(task, embedder=embedder, scale=route.scale, taught_size=size)
    if isinstance(task, ObjectTask):
        sizes = {name: next(iter(each.object_sizes), None) for name, each in summaries.items()}
        scales = {name: task.scale_for(size) for name, size in sizes.items()}
    else:
        readers = [taught.reader(name) for name in alike[:CROPS]]
        regressor = MagnificationRegressor.fitted(embedder, route.scale, readers)
        model = replace(model, regressor=regressor)
        factors = {name: _magnification(taught, model, name, name in alike) for name in summaries}
        scales = {name: route.scale.magnified(factor) for name, factor in factors.items()}
        # Measuring needed the plan's scale, and the plan needs to know each image's tokens.
        route = plan(summary._replace(magnifications=(*factors.values(),)), settings, max_side)
    log.info("plan: %s", route)

    true_objects = dict[int, Any]()

    def examples() -> Iterator[Example]:
        embed = partial(_example, embedder, task, scales, ids, route.mirrored)
        for example, objects in taught.each(embed, list(summaries), "embed"):
            if progress:
                progress(0)
            true_objects[id(example)] = objects
            yield example

    if route.completes_strokes:
        fitted = fit_strokes(list(examples()), task, backbone)
    else:
        fitted = fit(examples(), task, route, run.workers, run.seed, progress)
    estimate, scores = Estimate.of(fitted), Scores()
    if isinstance(task, ObjectTask) and fitted.held_out:
        pairs = [(each, true_objects[id(each.example)]) for each in fitted.held_out]
        scores = plain_object_scores(task.found_and_true(pairs))
    model = replace(fitted.model, sharpness=estimate.sharpness, regressor=model.regressor)
    model = replace(model, embedder=embedder, scale=route.scale, taught_size=size)

    classes = _classes(truth, ids)
    _report(taught, len(summaries), model, [c for c in classes if c.id in ids], estimate, scores)
    scores |= {"calibration_error": estimate.calibration_error}
    chosen = {
        "features": settings.features,
        "seed": run.seed,
        "images": len(summaries),
        "plan": asdict(route),
        "held_out": {name: round(s, 4) for name, s in scores.items() if math.isfinite(s)},
    }
    facts, arrays = to_stored(model)
    facts |= Facts(features=settings.features, objects=settings.objects or None) | backbone.facts()
    made = taught.images.header.after("learn", chosen, Kind.CLASSES, facts, shared_ids=True)
    arrays |= {"ids": ids, "iou": np.nan_to_num(estimate.ious, nan=-1)}
    arrays["taught"] = np.array(taught.digests(list(summaries)))
    return ClassSegmenter(taught.images.settings, replace(made, classes=classes), arrays, model)


def _set_summary(
    taught: TeachingSet, summaries: dict[str, TruthSummary], network_tokens: bool, objects: bool
) -> SetSummary:
    """What `plan` needs to know. Truth from which no objects can be learnt is refused."""
    truth, view = reduce(add, summaries.values()), taught.images.settings.view
    if objects and not truth.object_sizes:
        raise DataError(
            "--objects: the truth has no object, or only on missing pixels; "
            "draw each, or number them"
        )
    if objects and not truth.outside and truth.ending:
        raise DataError("--objects: the truth marks only objects; mark some background too")
    sizes = tuple(map(taught.size, summaries))
    return SetSummary(truth, sizes, taught.by_window, bool(view and view.ranges), network_tokens)


def _task(route: Plan, truth: TruthSummary, ids: np.ndarray) -> Task:
    """The task that the plan names, for the classes with these ids."""
    if route.task != ObjectTask.name:
        return ClassTask(len(ids), by_colour=route.task == "classes-by-colour")
    background = int(np.searchsorted(ids, min(truth.outside))) if truth.outside else VOID
    return ObjectTask(len(ids), background, float(np.median(truth.object_sizes)), route.scale)


def _typical_size(taught: TeachingSet, names: list[str]) -> tuple[TaughtSize, list[str]]:
    """The size of the median teaching image, and the parts within half an octave of it.

    Images are compared by their pixel size if every file states one, and else by their own size.
    """
    metres = {name: taught.metres(name) for name in names}
    areas = {name: math.prod(taught.header(name).size) for name in names}
    stated = {name: side for name, side in metres.items() if side}
    sides = stated if len(stated) == len(areas) else {n: a**0.5 for n, a in areas.items()}
    typical = sorted(sides, key=sides.__getitem__)[(len(sides) - 1) // 2]
    alike = [name for name in sides if abs(math.log2(sides[name] / sides[typical])) < 0.5]
    return TaughtSize(areas[typical], metres[typical]), alike


def _magnification(taught: TeachingSet, model: Model, name: str, is_typical: bool) -> float:
    """How many times as magnified a teaching image is as the typical one."""
    if is_typical and not (model.taught_size.metres and taught.metres(name)):
        return 1
    factor, how = model.magnification_of(taught.reader(name), taught.metres(name))
    if model.scale.magnified(factor) != model.scale:
        log.info("%s: %.3g times the others' magnification (%s)", name, factor, how)
    return factor


def _with_truth(images: Images, truth: TruthSet, run: Run) -> Images:
    """The images that have truth, at full size, with one exposure and one view of their bands."""
    keys = [key for key in images.keys if key in truth.files]
    if bare := len(images.keys) - len(keys):
        what = "planes" if images.planes else "images"
        log.info("%d of %d %s have no mask and are not used", bare, len(images.keys), what)
    images = replace(images, keys=keys).read_with(replace(images.settings, max_side=0))
    return with_fitted_view(images, run, fixed=True)


def _summary(objects: bool, masked: MaskedImage) -> tuple[str, TruthSummary]:
    numbered = masked.objects if objects else None
    return masked.name, TruthSummary.of(masked.image, masked.mask, numbered, MAX_LEARNT_CLASSES)


def _summaries(taught: TeachingSet, objects: bool) -> dict[str, TruthSummary]:
    """A summary of each part that has labelled pixels, in the order of teaching.

    Truth with too few or too many classes is refused.
    """
    found = dict(taught.each(partial(_summary, objects), list(taught.parts), "masks"))
    for key, reason in taught.images.header.skipped.items():
        log.warning("skipped %s: %s", taught.images.files.get(key, key), reason)
    if empty := [name for name, summary in found.items() if not summary.pixels]:
        log.warning("nothing is labelled in %s", some(empty))
    ids = sorted({id_ for summary in found.values() for id_ in summary.pixels})
    if len(ids) < (1 if objects else 2):
        names = {each.id: each.name for each in taught.truth.classes or ()}
        seen = f"only one class, '{names.get(ids[0], ids[0])}'" if ids else "no labelled pixel"
        raise DataError(
            f"the truth has {seen}; label at least two classes, such as the object and its "
            "background"
        )
    if len(ids) > MAX_LEARNT_CLASSES:
        raise DataError(
            f"the truth has {len(ids):,} different ids, and learn takes {MAX_LEARNT_CLASSES} "
            "classes at most; masks must hold classes, or with --objects, numbered objects"
        )
    used = [name for name in found if name not in empty]
    order = varied_first([list(found[name].pixels) for name in used])
    return {used[n]: found[used[n]] for n in order}


def _example(
    embedder: Embedder,
    task: Task,
    scales: dict[str, Scale],
    ids: np.ndarray,
    mirrored: bool,
    masked: MaskedImage,
) -> tuple[Example, np.ndarray | None]:
    """A part as an example to fit on, and its numbered objects if those are learnt."""
    scale = scales[masked.name]
    labels = np.where(masked.mask == VOID, VOID, np.searchsorted(ids, masked.mask)).astype(np.int16)
    embedded = replace(embedder.embed(masked.image, scale), image=None)
    targets, objects = Targets(scale.nearest(labels)), None
    if isinstance(task, ObjectTask) and (objects := masked.objects) is not None:
        targets = task.targets(labels, objects, scale)
    if not mirrored:
        return Example(embedded, targets), objects
    flipped = embedder.embed(embedded.bands[:, ::-1], Scale(scale.patch, scale.patch))
    extra = None if targets.extra is None else targets.extra[:, ::-1]
    mirror = Example(replace(flipped, image=None), Targets(targets.labels[:, ::-1], extra))
    return Example(embedded, targets, mirror), objects


def _classes(truth: TruthSet, ids: np.ndarray) -> ClassList:
    """Every class that is listed or drawn, in order of id. It warns of those that no mask shows."""
    listed = {id_: LabelClass(id_, str(id_)) for id_ in ids.tolist()}
    listed |= {each.id: each for each in truth.classes or ()}
    if absent := [each.name for id_, each in listed.items() if id_ not in ids]:
        log.warning("no mask shows %s, so the model will never give that", some(absent))
    return tuple(listed[id_] for id_ in sorted(listed))


def _report(
    taught: TeachingSet,
    count: int,
    model: Model,
    classes: list[LabelClass],
    estimate: Estimate,
    scores: Scores,
) -> None:
    """Log what was learnt from `count` parts, and how well it did on what was held out."""
    unit = "window" if taught.by_window else "plane" if taught.images.planes else "image"
    how = "a head" if model.head else "borders by colour, with no head"
    log.info(
        "learnt from %s: tokens of %d pixels, and %s", counted(count, unit), model.scale.cell, how
    )
    held = f"{unit}s" if count >= FEWEST_IMAGES else f"parts of the {unit}"
    log.info("IoU on held-out %s, and found over true area:", held)
    # Unnamed strokes are known by their colour.
    titles = [f"{c.id} {c.colour}" if c.colour and c.name == str(c.id) else c.name for c in classes]
    column = max(map(len, [*titles, "mean"]))
    for title, iou, area in zip(titles, estimate.ious, estimate.areas):
        text = "too little to tell" if np.isnan(iou) else f"{iou:.3f}  {area:.2f}"
        log.info("  %s  %s", title.ljust(column), text)
    if np.isnan(estimate.ious).any():
        log.info("a figure takes about 150 labelled pixels, in several places, of two classes")
    if not np.isnan(estimate.ious).all():
        log.info("  %s  %.3f", "mean".ljust(column), np.nanmean(estimate.ious))
        log.info("calibration error of the probabilities: %.3f", estimate.calibration_error)
    if "object_f1" in scores:
        log.info("object F1 %.3f; count error %.2f", scores["object_f1"], scores["count_error"])
