"""`learn`: images and their truth to a model of the user's classes."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, Facts, Kind, LabelClass
from tmseg.core.random_streams import generator
from tmseg.core.records import VOID, Record, Truth
from tmseg.core.settings.learning import MAX_LEARNT_CLASSES, LearnSettings
from tmseg.io.images.sources import Images
from tmseg.io.masks.label_sets import counted
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.stages.reading import with_common_range
from tmseg.stages.run import Run
from tmseg.supervised.census import Census, Count
from tmseg.supervised.course import Outcome
from tmseg.supervised.lessons import Lesson, Study
from tmseg.supervised.teaching import Teacher

log = logging.getLogger(__name__)


def learn(
    images: Images, truth: TruthSet, settings: LearnSettings, max_side: int | None, run: Run
) -> ClassSegmenter:
    """With no `max_side`, the masks decide how large the working copies are."""
    if truth.kind != Kind.LABELS or truth.classes is None:
        raise DataError(
            "--truth must be one mask of classes for each image, with ids that mean the same in "
            "all; for boundaries, use maxent-train"
        )
    images = _masked(images, truth)
    census = _census(images, truth, run)
    classes = _classes(truth, census)
    network = run.network() if settings.features == "dinov2" else None
    side = census.max_side if max_side is None else max_side
    images = images.read_with(replace(images.settings, max_side=side))
    images = with_common_range(replace(images, keys=sorted(census.keys), skip_bad=False), run)
    numbers = {key: number for number, key in enumerate(census.keys)}

    def lessons(study: Study, keys: list[str]) -> Iterator[Lesson]:
        task = partial(_lesson, study, {key: numbers[key] for key in keys}, run.seed)
        return run.each(task, replace(images, keys=keys), "learn", truth.fetch)

    zoom = min(side / float(np.median(census.sizes.max(axis=1))), 1.0) if side else 1.0
    scales = not side, census.area * zoom**2, settings.tokens
    model, outcome = Teacher(census, lessons, network, *scales, run.seed, run.workers).teach()
    if max_side is None and zoom == 1 and model.detailed:  # Shrinking would lose the detail.
        side, model = 0, replace(model, scale=replace(model.scale, absolute=True))
    chosen = {"features": settings.features, "seed": run.seed, "images": len(census.keys)}
    chosen |= {"tokens": model.scale.tokens, "layers": outcome.prior.layers}
    chosen |= {"penalty": outcome.prior.penalty, "pixel_weight": outcome.blend}
    chosen |= {"completed": outcome.completed, "held_out": census.held_out}
    facts = Facts(side, features=settings.features) | (network.facts() if network else Facts())
    made = images.header.after("learn", chosen, Kind.CLASSES, facts, shared_ids=True)
    learnt = ClassSegmenter(
        replace(images.settings, max_side=side, full=True),
        replace(made, classes=classes),
        model,
        network,
        zoom,
        np.nan_to_num(outcome.mark.ious, nan=-1),
    )
    _report(learnt, census, outcome)
    return learnt


def _masked(images: Images, truth: TruthSet) -> Images:
    if bare := [key for key in images.keys if key not in truth.files]:
        log.info("%d of %d images have no mask and are not used", len(bare), len(images.keys))
    return replace(images, keys=[key for key in images.keys if key in truth.files])


def _census(images: Images, truth: TruthSet, run: Run) -> Census:
    counts = dict(run.each(_count, images, "masks", truth.fetch))
    for key, reason in images.header.skipped.items():
        log.warning("skipped %s: %s", images.files.get(key, key), reason)
    if empty := [key for key, count in counts.items() if not count.pixels]:
        log.warning("nothing is labelled in %s", some(empty))
    ids = sorted({id_ for count in counts.values() for id_ in count.pixels})
    if len(ids) < 2:
        names = {each.id: each.name for each in truth.classes or ()}
        found = f"only one class, '{names.get(ids[0], ids[0])}'" if ids else "no labelled pixel"
        raise DataError(
            f"the truth has {found}; label at least two classes, such as the object and its "
            "background"
        )
    if len(ids) > MAX_LEARNT_CLASSES:
        raise DataError(
            f"the truth has {len(ids):,} different ids, and learn takes {MAX_LEARNT_CLASSES} "
            "classes at most; masks must hold classes, not numbered objects or soft edges"
        )
    return Census.of({key: count for key, count in counts.items() if count.pixels})


def _classes(truth: TruthSet, census: Census) -> ClassList:
    listed = {id_: LabelClass(id_, str(id_)) for id_ in census.ids.tolist()}
    listed |= {each.id: each for each in truth.classes or ()}
    if absent := [each.name for id_, each in listed.items() if id_ not in census.ids]:
        log.warning("no mask shows %s, so the model will never give that", some(absent))
    return tuple(listed[id_] for id_ in sorted(listed))


def _mask(image: Record, truth: Truth) -> np.ndarray:
    check_size(truth, image.geometry.size, image.key)
    mask, transparent = truth.segmentations[0], image.arrays.get("transparent")
    return mask if transparent is None else np.where(transparent, np.int32(VOID), mask)


def _count(image: Record, truth: Truth) -> tuple[str, Count]:
    return image.key, Count.of(_mask(image, truth))


def _lesson(
    study: Study, numbers: dict[str, int], seed: int, image: Record, truth: Truth
) -> Lesson:
    # Named by its place, so that arrays and their files give one model.
    number = numbers[image.key]
    return study(
        image.arrays["image"], _mask(image, truth), number, generator(seed, "lesson", number)
    )


def _report(learnt: ClassSegmenter, census: Census, outcome: Outcome) -> None:
    height, width = (int(side) for side in np.median(census.sizes, axis=0))
    rows, columns = learnt.model.scale.grid((height, width))
    log.info(
        "learnt from %s: %dx%d tokens, %s, %s%s",
        *(
            counted(len(census.keys), "image"),
            columns,
            rows,
            counted(outcome.prior.layers, "layer"),
        ),
        f"pixel model at {outcome.blend:g}" if outcome.blend else "no pixel model",
        ", strokes completed" * outcome.completed,
    )
    log.info("IoU on held-out %s:", census.held_out)
    ious, unit = learnt.ious, {"images": "image", "strokes": "stroke"}.get(census.held_out, "area")
    taught = [each for each in learnt.made.classes or () if each.id in census.ids]
    # Unnamed strokes are known by their colour.
    shown = {
        c.name: f"{c.id} {c.colour}" if c.colour and c.name == str(c.id) else c.name for c in taught
    }
    column = max(map(len, [*shown.values(), "mean"]))
    for name, title in shown.items():
        iou = ious[name]
        text = f"too little to tell; label it in another {unit}" if iou is None else f"{iou:.3f}"
        log.info("  %s  %s", title.ljust(column), text)
    if outcome.mark.mean:
        log.info("  %s  %.3f", "mean".ljust(column), outcome.mark.mean)
