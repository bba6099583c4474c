"""`evaluate`: each prediction against its truth, and the pooled scores."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import Header, Kind
from tmseg.core.records import Record, Source, Truth
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.masks.class_lists import is_named
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.io.masks.truth_files import digests
from tmseg.maps.masks import compact
from tmseg.metrics.classes import band_overlaps, translated
from tmseg.metrics.evaluation import Evaluation, add_bands, summarise
from tmseg.metrics.gates import MATCHED_BOUNDARY_SCORES
from tmseg.metrics.image_scores import ImageScores, Plan, Suppression, score_image
from tmseg.report.scores import Scores
from tmseg.stages.class_pairing import Meeting, meeting_of
from tmseg.stages.run import Run

log = logging.getLogger(__name__)


class _Image(NamedTuple):
    key: str
    scores: ImageScores
    one_region: ImageScores | None
    digests: tuple[str, str]


def evaluate(
    source: Source,
    truth: TruthSet,
    settings: ScoreSettings,
    run: Run,
    wanted: Collection[str] = (),
    suppression: Suppression | None = None,
) -> Scores:
    """Every score that applies. Those in `wanted` are computed even where they are costly."""
    header = source.header
    meeting = meeting_of(header, truth, settings.match)
    if meeting is None and header.kind.has_labels and is_named(truth.classes):
        log.info("no class scores, since a label does not mean the same in every image")
    plan = Plan(
        settings,
        _suppression(header, settings, suppression),
        boundaries=_with_boundaries(header, truth, settings, wanted),
        classes=meeting is not None,
        bands=meeting is not None and meeting.match != "many-to-one",
    )
    done = list(run.each(partial(_score, plan), source, "evaluate", truth.fetch))
    images = {each.key: each.scores for each in done}
    result = summarise(images, meeting or Meeting("none", "id"))
    if not result.scores:
        raise DataError(
            f"{source.name}: no score applies: the truth is all void, or boundaries are not "
            "scored on it (on MSRC they need --boundary-scores yes)"
        )
    if meeting and result.classes:
        _add_boundary_iou(result, images, source, truth, run)
    plain = {each.key: each.one_region for each in done if each.one_region}
    return Scores(
        result,
        images,
        summarise(plain, Meeting("one-to-one", "overlap")).scores if plain else {},
        meeting.names if meeting else {},
        _stated(plan, meeting if result.classes else None),
        {each.key: each.digests for each in done},
        {
            "scored": sum(bool(scores) for scores in result.images.values()),
            "all_void": [key for key, scores in result.images.items() if not scores],
            "skipped": sorted(header.skipped),
            "truth_without_prediction": len(set(truth.files) - set(images)),
        },
        header.stages,
    )


def _suppression(header: Header, settings: ScoreSettings, told: Suppression | None) -> Suppression:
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


def _stated(plan: Plan, meeting: Meeting | None) -> dict[str, Any]:
    return asdict(plan.settings) | {
        "suppression": str(plan.suppression),
        "match": meeting and meeting.match,
        "classes_meet_by": meeting and meeting.by,
    }


def _score(plan: Plan, record: Record, truth: Truth) -> _Image:
    check_size(truth, record.geometry.size, record.key)
    try:
        scores = score_image(record, truth, plan)
    except DataError as error:
        raise DataError(f"{record.key}: {error.message}") from error
    one_region = None
    if scores.is_label_map:
        blank = replace(record, arrays={"labels": np.zeros_like(record.arrays["labels"])})
        one_region = score_image(blank, truth, replace(plan, boundaries=False, bands=False))
    return _Image(record.key, scores, one_region, digests(truth))


def _add_boundary_iou(
    result: Evaluation,
    images: Mapping[str, ImageScores],
    source: Source,
    truth: TruthSet,
    run: Run,
) -> None:
    """Leaves each image's `bands` with class ids for labels."""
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
