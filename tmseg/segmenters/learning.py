"""`learn`: images and their truth to a model of the user's classes or objects."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import Kind
from tmseg.core.records import VOID
from tmseg.core.settings.learning import MAX_LEARNT_CLASSES, LearnSettings
from tmseg.io.images.sources import Images
from tmseg.io.masks.truth import TruthSet
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.segmenters.learnt import Learnt, listed_classes
from tmseg.segmenters.teaching_set import MaskedImage, TeachingSet
from tmseg.stages.reading import with_fitted_view
from tmseg.stages.run import Run
from tmseg.supervised.band_use import band_dependence
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.estimate import Estimate
from tmseg.supervised.familiarity import Familiarity
from tmseg.supervised.fitting import fit
from tmseg.supervised.magnification import CROPS, MagnificationRegressor, WindowReader
from tmseg.supervised.model import Model
from tmseg.supervised.plan import SetSummary, plan
from tmseg.supervised.scale import Scale
from tmseg.supervised.strokes import fit_strokes
from tmseg.supervised.task import ClassTask, Example, Targets
from tmseg.supervised.truth_summary import TruthSummary, varied_first

log = logging.getLogger(__name__)
Progress = Callable[[float], object]
# So many of the first images show a model what its images look like.
_SAMPLED_IMAGES = 24
# Each band costs the backbone a pass, so its use is tested on two squares of 20 tokens a side.
_BAND_TEST_IMAGES, _BAND_TEST_TOKENS = 2, 20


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
    view, backbone = taught.images.settings.view, run.backbone(settings.features)
    summary = SetSummary(
        reduce(add, summaries.values()),
        tuple(map(taught.size, summaries)),
        taught.by_window,
        bool(view and view.ranges),
        backbone.is_network,
    )
    if settings.objects:
        from tmseg.segmenters.learning_objects import learn_objects

        return learn_objects(taught, summaries, summary, settings, backbone, progress)

    ids = np.array(sorted(summary.truth.pixels), np.int32)
    mix = np.array(view.mix).T if view and view.mix else None
    embedder = Embedder.fitted(backbone, [each.sample for each in summaries.values()], mix)
    route = plan(summary, settings, max_side)
    task = ClassTask(len(ids), by_colour=route.task == "classes-by-colour")
    size, alike = taught.typical_size(list(summaries))
    readers = [taught.reader(name) for name in alike[:CROPS]]
    regressor = MagnificationRegressor.fitted(embedder, route.scale, readers)
    model = Model(task, embedder=embedder, scale=route.scale, taught_size=size, regressor=regressor)
    factors = {name: _magnification(taught, model, name, name in alike) for name in summaries}
    scales = {name: route.scale.magnified(factor) for name, factor in factors.items()}
    # Measuring needed the plan's scale, and the plan needs to know each image's tokens.
    route = plan(summary._replace(magnifications=(*factors.values(),)), settings, max_side)
    log.info("plan: %s", route)

    sampled = list[Example]()

    def examples() -> Iterator[Example]:
        embed = partial(_example, embedder, scales, ids, route.mirrored)
        for example in taught.each(embed, list(summaries), "embed"):
            if progress:
                progress(0)
            if len(sampled) < _SAMPLED_IMAGES:
                sampled.append(example)
            yield example

    if route.completes_strokes:
        fitted = fit_strokes(list(examples()), task, backbone)
    else:
        fitted = fit(examples(), task, route, run.workers, run.seed, progress)
    if fitted.model.readout is None:
        # Tokens would now serve only to measure the magnification, and filters can do that.
        settings = replace(settings, features="texture")
        embedder = replace(embedder, backbone=run.backbone(settings.features))
        regressor = MagnificationRegressor.fitted(embedder, route.scale, readers)
    familiarity = Familiarity.fitted([e.embedded.bands for e in sampled], summary.has_own_bands)
    model = replace(fitted.model, regressor=regressor, familiarity=familiarity)
    model = replace(model, embedder=embedder, scale=route.scale, taught_size=size)
    learnt = Learnt(model, route, ids, listed_classes(truth.classes, ids), Estimate.of(fitted), {})
    if route.blanks_bands:
        learnt = learnt._replace(band_use=_band_use(model, sampled[:_BAND_TEST_IMAGES]))
    reading, made, arrays, model = learnt.reported(taught, list(summaries), settings)
    return ClassSegmenter(replace(reading, unclipped=familiarity is not None), made, arrays, model)


def _band_use(model: Model, examples: list[Example]) -> np.ndarray:
    """The model's `band_dependence`, on squares around the middle of each example's truth."""
    scale, squares = Scale(model.scale.patch, model.scale.patch), []
    for embedded, (labels, _), _ in examples:
        places = np.argwhere((labels != VOID) | (labels == VOID).all())
        middle = places[np.abs(places - places.mean(axis=0)).sum(axis=1).argmin()] / labels.shape
        reader = WindowReader(labels.shape, embedded.bands.__getitem__)
        squares.append(reader.around(middle, [_BAND_TEST_TOKENS * scale.patch] * 2))
    return band_dependence(
        lambda bands: model.task.decode(*model.predict(bands, scale))["labels"], squares
    )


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
    scales: dict[str, Scale],
    ids: np.ndarray,
    mirrored: bool,
    masked: MaskedImage,
) -> Example:
    """A part as an example to fit on."""
    scale = scales[masked.name]
    labels = np.where(masked.mask == VOID, VOID, np.searchsorted(ids, masked.mask)).astype(np.int16)
    embedded = replace(embedder.embed(masked.image, scale), image=None)
    targets = Targets(scale.nearest(labels))
    if not mirrored:
        return Example(embedded, targets)
    flipped = embedder.embed(embedded.bands[:, ::-1], Scale(scale.patch, scale.patch))
    mirror = Example(replace(flipped, image=None), Targets(targets.labels[:, ::-1]))
    return Example(embedded, targets, mirror)
