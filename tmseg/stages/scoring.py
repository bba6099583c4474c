"""`evaluate`: each prediction against its truth, and the pooled scores."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import ClassList, Header, Kind
from tmseg.core.records import VOID, Record, Source, Truth, digest
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.masks.class_lists import canonical, is_named
from tmseg.io.masks.truth import TruthSet, check_size, digests
from tmseg.maps.ids import compact
from tmseg.metrics.classes import band_overlaps, translated
from tmseg.metrics.evaluation import Evaluation, add_bands, add_objects, summarise
from tmseg.metrics.gates import MATCHED_BOUNDARY_SCORES
from tmseg.metrics.image_scores import ImageScores, Plan, Suppression, score_image
from tmseg.metrics.objects import ObjectOverlaps
from tmseg.report.scores import Scores
from tmseg.stages.class_pairing import ClassPairing, pair_classes
from tmseg.stages.run import Run

log = logging.getLogger(__name__)

# The class names of masks that only number objects. If either side has just these, classes are
# ignored, and a pixel is only in an object or not.
_PLAIN_OBJECTS = "background", "object"

# Called with the names of options and the reason why they can do nothing; raises if one was given.
Refuse = Callable[[Iterable[str], str], None]


class _Image(NamedTuple):
    key: str
    scores: ImageScores
    digests: tuple[str, str]
    true_objects: str | None


def evaluate(
    source: Source,
    truth: TruthSet,
    settings: ScoreSettings,
    run: Run,
    wanted: Collection[str] = (),
    suppression: Suppression | None = None,
    refuse: Refuse | None = None,
) -> Scores:
    """Every score that applies. Those in `wanted` are computed even where they are costly.

    `refuse` is told of the settings that can do nothing here, and why.
    """
    header = source.header
    objects = _with_objects(source, truth, settings)
    foreground = objects and _PLAIN_OBJECTS in map(_names, (header.classes, truth.classes))
    if foreground:
        pairing: ClassPairing | None = ClassPairing(
            "none", "id", names=dict(enumerate(_PLAIN_OBJECTS))
        )
    else:
        pairing = pair_classes(header, truth, settings.match)
    if pairing is None and header.kind.has_labels and is_named(truth.classes):
        log.info("no class scores, since a label does not mean the same in every image")
    plan = Plan(
        settings,
        _suppression(header, settings, suppression),
        boundaries=_with_boundaries(header, truth, settings, wanted),
        classes=pairing is not None,
        bands=pairing is not None and pairing.match != "many-to-one",
        objects=objects,
        foreground=foreground,
    )
    if refuse:
        _check_options(plan, header.kind, refuse)
    done = list(run.each(partial(_score, plan), source, "evaluate", truth.fetch))
    images = {each.key: each.scores for each in done}
    result = summarise(images, pairing or ClassPairing("none", "id"))
    if not result.scores:
        raise DataError(
            f"{source.name}: no score applies: the truth is all void, or boundaries are not "
            "scored on it (on MSRC they need --boundary-scores yes)"
        )
    if pairing and result.classes:
        _add_boundary_iou(result, images, source, truth, run)
    if objects:
        several = max(
            len({*_names(c)} - {"background", "0"}) for c in (header.classes, truth.classes)
        )
        by_class = bool(result.classes) and several > 1 and not foreground
        add_objects(result, _bodies(source, images), by_class)
    plain = {key: each.one_region for key, each in images.items() if each.one_region}
    return Scores(
        result,
        images,
        summarise(plain, ClassPairing("one-to-one", "overlap")).scores if plain else {},
        pairing.names if pairing else {},
        _stated(plan, pairing if result.classes else None),
        {each.key: each.digests for each in done},
        {
            "scored": sum(bool(result.images[key]) for key in images),
            "all_void": [key for key, scores in result.images.items() if not scores],
            "skipped": sorted(header.skipped),
            "truth_without_prediction": len(set(truth.files) - set(images)),
        },
        header.stages,
        {each.key: each.true_objects for each in done if each.true_objects},
    )


def _names(classes: ClassList | None) -> tuple[str, ...]:
    return tuple(canonical(each.name) for each in classes or ())


def _with_objects(source: Source, truth: TruthSet, settings: ScoreSettings) -> bool:
    """Whether both sides number objects. With `--objects`, they must."""
    if settings.objects and not source.header.facts.objects:
        raise DataError(
            f"{source.name} holds no objects; make them from classes with tmseg objects"
        )
    if settings.objects and not truth.objects:
        raise DataError(f"--objects: the truth ({truth.description}) does not number objects")
    return bool(source.header.facts.objects and truth.objects)


def _bodies(source: Source, images: Mapping[str, ImageScores]) -> dict[str, ObjectOverlaps]:
    """The overlaps of each image's objects. The planes of one stack and moment are one image."""
    volumes: dict[str, dict[int, ObjectOverlaps]] = defaultdict(dict)
    for key, image in images.items():
        name, z = key, 0
        if (plane := source.planes.get(key)) and "Z" in plane.axes:
            name = replace(plane, axes="T").key if "T" in plane.axes else plane.stack
            z = plane.index[-1]
        if image.objects:
            volumes[name][z] = image.objects
    return {name: ObjectOverlaps.total(planes) for name, planes in volumes.items()}


def _check_options(plan: Plan, kind: Kind, refuse: Refuse) -> None:
    """Refuse each option that was changed from its default, but can do nothing in this plan."""
    settings = plan.settings
    overruled = settings.boundary_scores == "no" and plan.boundaries
    for name, acts, reason in (
        ("match", plan.classes and not plan.foreground, "needs classes on both sides"),
        ("thresholds", not kind.has_labels, "is for boundary maps and hierarchies, not labels"),
        ("tolerance", plan.boundaries, "is for boundary scores; add --boundary-scores yes"),
        ("nms", kind == Kind.BOUNDARIES, "is for boundary maps"),
        ("boundary_scores", not overruled, "no would leave out a score that the gate needs"),
    ):
        if not acts and getattr(settings, name) != getattr(ScoreSettings, name):
            refuse([name], reason)


def _suppression(header: Header, settings: ScoreSettings, told: Suppression | None) -> Suppression:
    """How boundary maps are thinned first. `told` is the method that a baseline used."""
    if header.kind != Kind.BOUNDARIES:
        return Suppression.NONE
    if settings.nms:
        return told or Suppression.TOOLBOX
    return Suppression.OWN if header.facts.thin is False else Suppression.NONE


def _with_boundaries(
    header: Header, truth: TruthSet, settings: ScoreSettings, wanted: Collection[str]
) -> bool:
    """Matching boundary pixels is by far the costliest part, and of little use for classes."""
    if settings.boundary_scores == "yes" or not set(wanted).isdisjoint(MATCHED_BOUNDARY_SCORES):
        return True
    if settings.boundary_scores == "no" or truth.is_msrc:
        return False
    of_classes = header.kind.has_labels and truth.classes is not None
    return not (of_classes and (is_named(truth.classes) or is_named(header.classes)))


def _stated(plan: Plan, pairing: ClassPairing | None) -> dict[str, Any]:
    """The settings as the score file records them, with the choices that were made."""
    return asdict(plan.settings) | {
        "suppression": str(plan.suppression),
        "match": pairing and pairing.match,
        "classes_meet_by": pairing and pairing.by,
    }


def _score(plan: Plan, record: Record, truth: Truth) -> _Image:
    """The work on one image, which a worker does."""
    check_size(truth, record.geometry.size, record.key)
    meant = digests(truth)
    if plan.foreground and truth.objects is not None:
        labels = _foreground(record.arrays["labels"], record.arrays["objects"])
        record = replace(record, arrays=record.arrays | {"labels": labels})
        classes = _foreground(truth.segmentations[0], truth.objects)
        truth = replace(truth, segmentations=[classes], has_classes=True, stored=[])
    try:
        scores = score_image(record, truth, plan)
    except DataError as error:
        raise DataError(f"{record.key}: {error.message}") from error
    true_objects = None
    if scores.objects:
        # The objects' sizes stay the same when they are numbered in another order.
        numbers, _, pixels = scores.objects.classes.T
        true_objects = digest(np.sort(pixels[numbers > 0]))
    return _Image(record.key, scores, meant, true_objects)


def _foreground(labels: np.ndarray, objects: np.ndarray) -> np.ndarray:
    return np.where(labels == VOID, labels, objects > 0)


def _add_boundary_iou(
    result: Evaluation,
    images: Mapping[str, ImageScores],
    source: Source,
    truth: TruthSet,
    run: Run,
) -> None:
    """Add `boundary_iou` to the result. On the way, the labels in each image's `bands` become
    the ids of their classes.
    """
    bands = {key: image.bands for key, image in images.items() if image.bands is not None}
    for table in bands.values():
        table[:, 0] = translated(table[:, 0], result.assignment)
    if not bands:
        # The borders between labels of one class are known to be none only after the match.
        function = partial(_merged_bands, result.assignment)
        keys = [key for key, image in images.items() if image.overlaps is not None]
        tables = run.each(function, replace(source, keys=keys), "outlines", truth.fetch)
        for table, key in zip(tables, keys):
            bands[key] = images[key].bands = table
    add_bands(result, bands)


def _merged_bands(assignment: Mapping[int, int], record: Record, truth: Truth) -> np.ndarray:
    labels, cells = compact(record.arrays["labels"])
    ids, merged = compact(translated(labels, assignment)[cells])
    return band_overlaps(record.geometry.expand(merged), ids, truth.segmentations[0])
