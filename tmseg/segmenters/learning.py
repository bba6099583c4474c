"""`learn`: images and their truth to a model of the user's classes or objects."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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
from tmseg.supervised import strokes
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.estimate import Estimate
from tmseg.supervised.fitting import fit
from tmseg.supervised.holdout import FEWEST_IMAGES, Fit
from tmseg.supervised.magnification import CROPS, Gauge
from tmseg.supervised.objects import ObjectTask
from tmseg.supervised.predictor import Predictor
from tmseg.supervised.scale import TOKENS, Scale
from tmseg.supervised.task import ClassTask, Example, Targets, Task
from tmseg.supervised.truth_summary import TruthSummary, varied_first

log = logging.getLogger(__name__)
Progress = Callable[[float], object]
Scores = dict[str, float]
# Up to this many images also teach the read-out as their mirror images.
_MOST_MIRRORED = 12


def learn(
    images: Images,
    truth: TruthSet,
    settings: LearnSettings,
    max_side: int | None,
    run: Run,
    progress: Progress | None = None,
) -> ClassSegmenter:
    """`progress` is told the share of the training that is done, and may raise to cancel."""
    if truth.kind != Kind.LABELS or truth.classes is None:
        raise DataError(
            "--truth must be one mask of classes for each image, with ids that mean the same in "
            "all; for boundaries, use maxent-train"
        )
    taught = TeachingSet.of(_with_truth(images, truth, run), truth, run)
    summaries = _summaries(taught, settings.objects)
    ids = np.array(sorted({id_ for each in summaries.values() for id_ in each.pixels}), np.int32)
    backbone = run.backbone(settings.features)
    view = taught.images.settings.view
    mix = np.array(view.mix).T if view and view.mix else None
    embedder = Embedder.fitted(backbone, [each.sample for each in summaries.values()], mix)
    teacher = _Teacher(taught, summaries, ids, embedder, settings, max_side, progress)
    scale, gauge, fitted, scores = teacher.objects() if settings.objects else teacher.classes()
    estimate = Estimate.of(fitted)
    model = replace(fitted.model, sharpness=estimate.sharpness)
    predictor = Predictor(embedder, scale, gauge, model)

    unit = "window" if taught.by_window else "plane" if images.planes else "image"
    chosen: dict[str, Any] = {
        "features": settings.features,
        "seed": run.seed,
        "images": len(summaries),
    }
    chosen |= {"token_side": scale.cell, "head": bool(model.head), "steps": settings.steps}
    scores |= {"calibration_error": estimate.calibration_error}
    chosen["held_out"] = {name: round(s, 4) for name, s in scores.items() if math.isfinite(s)}
    facts = Facts(features=settings.features, objects=settings.objects or None) | backbone.facts()
    made = taught.images.header.after("learn", chosen, Kind.CLASSES, facts, shared_ids=True)
    classes = _classes(truth, ids)
    how = "a head" if model.head else "borders by colour, with no head"
    log.info(
        "learnt from %s: tokens of %d pixels, and %s",
        counted(len(summaries), unit),
        scale.cell,
        how,
    )
    held = f"{unit}s" if len(summaries) >= FEWEST_IMAGES else f"parts of the {unit}"
    _report(held, [each for each in classes if each.id in ids], estimate, scores)
    arrays = {"ids": ids, "iou": np.nan_to_num(estimate.ious, nan=-1)} | predictor.arrays()
    return ClassSegmenter(taught.images.settings, replace(made, classes=classes), arrays, predictor)


@dataclass(frozen=True)
class _Teacher:
    taught: TeachingSet
    summaries: dict[str, TruthSummary]  # In the order of teaching.
    ids: np.ndarray
    embedder: Embedder
    settings: LearnSettings
    max_side: int | None
    progress: Progress | None

    def classes(self) -> tuple[Scale, Gauge, Fit, Scores]:
        taught, names, summary = (
            self.taught,
            list(self.summaries),
            reduce(add, self.summaries.values()),
        )
        size = np.median([taught.size(name) for name in names], axis=0)
        shrink = 1 if taught.by_window else summary.shrink(size.max())
        if self.max_side is not None:
            shrink = max(size.max() / self.max_side, 1) if self.max_side else 1
        # With no border in the truth, a head can learn only what the tokens cannot see.
        view = taught.images.settings.view
        has_head = summary.shows_borders or summary.has_fine_detail or bool(view and view.ranges)
        few_strokes = not has_head and len(names) <= strokes.MOST_IMAGES
        usual = strokes.TOKENS if few_strokes else TOKENS
        scale = Scale.for_size(size, self.settings.tokens, shrink, usual)
        gauge, alike = self._typical()
        gauge = gauge.fitted(self.embedder, scale, [taught.field(name) for name in alike[:CROPS]])
        scales = dict.fromkeys(names, scale)
        for name in names:
            if (gauge.metres and taught.metres(name)) or name not in alike:
                factor, how = gauge.measure(
                    self.embedder, scale, taught.field(name), taught.metres(name)
                )
                scales[name] = scale.magnified(factor)
                if scales[name] != scale:
                    log.info("%s: %.3g times the others' magnification (%s)", name, factor, how)
        task = ClassTask(len(self.ids), by_colour=not has_head)
        examples = (example for example, _ in self._examples(task, scales, not few_strokes))
        most = max(np.prod(scales[name].grid(taught.size(name))) for name in names)
        if few_strokes and most <= strokes.MOST_TOKENS:
            return scale, gauge, strokes.fit_strokes([*examples], task, self.embedder.backbone), {}
        return scale, gauge, self._fit(examples, task, self.settings.steps if has_head else 0), {}

    def objects(self) -> tuple[Scale, Gauge, Fit, Scores]:
        summary = reduce(add, self.summaries.values())
        if not summary.object_sizes:
            raise DataError("--objects: the truth has no object; draw each, or number them")
        if not summary.outside and summary.ending:
            raise DataError("--objects: the truth marks only objects; mark some background too")
        size = np.median([self.taught.size(name) for name in self.summaries], axis=0)
        background = (
            int(np.searchsorted(self.ids, min(summary.outside))) if summary.outside else VOID
        )
        usual = Scale.for_size(size, self.settings.tokens)
        task = ObjectTask.of(len(self.ids), background, summary.object_sizes, usual)
        sizes = {name: next(iter(each.object_sizes), None) for name, each in self.summaries.items()}
        scales, true = {name: task.scale_for(size) for name, size in sizes.items()}, {}

        def examples() -> Iterator[Example]:
            for example, objects in self._examples(task, scales, mirrored=True):
                true[id(example)] = objects
                yield example

        fitted = self._fit(examples(), task, self.settings.steps)
        pairs = [(each, true[id(each.example)]) for each in fitted.held_out]
        scores = plain_object_scores(task.found_and_true(pairs)) if pairs else {}
        return task.scale, self._typical()[0], fitted, scores

    def _typical(self) -> tuple[Gauge, list[str]]:
        """The size of a typical teaching image, and the parts of those that are much like it."""
        metres = {name: self.taught.metres(name) for name in self.summaries}
        areas = {name: math.prod(self.taught.header(name).size) for name in self.summaries}
        stated = {name: side for name, side in metres.items() if side}
        sides = stated if len(stated) == len(areas) else {n: a**0.5 for n, a in areas.items()}
        typical = sorted(sides, key=sides.__getitem__)[(len(sides) - 1) // 2]
        alike = [name for name in sides if abs(math.log2(sides[name] / sides[typical])) < 0.5]
        return Gauge(areas[typical], metres[typical]), alike

    def _examples(
        self, task: Task, scales: dict[str, Scale], mirrored: bool
    ) -> Iterator[tuple[Example, Any]]:
        few = len(self.summaries) <= _MOST_MIRRORED and self.settings.features == "dinov2"
        embed = partial(_example, self.embedder, task, scales, self.ids, mirrored and few)
        for each in self.taught.each(embed, list(self.summaries), "embed"):
            if self.progress:
                self.progress(0)
            yield each

    def _fit(self, examples: Iterator[Example], task: Task, steps: int | None) -> Fit:
        run = self.taught.run
        return fit(examples, task, run.workers, run.seed, steps, self.progress)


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
    """Of each part in which something is labelled. The first few show every class."""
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
    """Also its numbered objects, if those are what is learnt."""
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
    listed = {id_: LabelClass(id_, str(id_)) for id_ in ids.tolist()}
    listed |= {each.id: each for each in truth.classes or ()}
    if absent := [each.name for id_, each in listed.items() if id_ not in ids]:
        log.warning("no mask shows %s, so the model will never give that", some(absent))
    return tuple(listed[id_] for id_ in sorted(listed))


def _report(held: str, classes: list[LabelClass], estimate: Estimate, scores: Scores) -> None:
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
