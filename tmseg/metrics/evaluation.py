"""Every score that applies to a prediction, for one image and for a set."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmseg.errors import DataError
from tmseg.header import Kind
from tmseg.maps.cuts import contour_map, cut_lookup
from tmseg.maps.masks import compact
from tmseg.maps.thinning import label_boundaries, thin
from tmseg.metrics import boundary, classes, region
from tmseg.metrics.contingency import Contingency
from tmseg.records import FULL_STRENGTH, VOID, Hierarchy, Record, Truth
from tmseg.settings import ScoreSettings

# A label map, and lookups that relabel it into one level each.
Levels = Iterable[tuple[np.ndarray, Iterable[np.ndarray | None]]]


@dataclass
class ImageScores:
    """What one image adds to the set's scores. A part that does not apply is None."""

    thresholds: np.ndarray
    boundaries: np.ndarray | None = None
    regions: region.RegionCurves | None = None
    overlaps: np.ndarray | None = None
    is_label_map: bool = False


@dataclass
class Evaluation:
    """A set's scores: by name, by image and by class, with the curves behind them."""

    scores: dict[str, float] = field(default_factory=dict)
    images: dict[str, dict[str, float]] = field(default_factory=dict)
    classes: dict[int, dict[str, Any]] = field(default_factory=dict)
    boundaries: boundary.BoundarySummary | None = None
    regions: region.RegionSummary | None = None


def true_boundaries(truth: Truth) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Each annotator's thin boundaries, and the pixels where void leaves all of them silent."""
    if truth.boundaries is not None:
        return truth.boundaries, None
    unknown = [(m == VOID) | label_boundaries(m == VOID) for m in truth.segmentations]
    drawn = [thin(label_boundaries(m)) & ~void for m, void in zip(truth.segmentations, unknown)]
    return drawn, np.all(unknown, axis=0)


def score_image(
    record: Record, truth: Truth, settings: ScoreSettings, shared_ids: bool, suppressed: bool = True
) -> ImageScores:
    """Score a record that holds labels, a boundary map, a hierarchy, `ucm2` or `segs`."""
    thresholds, masks, levels = _prediction(record, settings, suppressed)
    result = ImageScores(thresholds, is_label_map=record.kind.has_labels)
    annotators = [m for m in truth.segmentations if m.max() != VOID]
    if truth.segmentations and not annotators:
        return result
    wanted = settings.boundary_scores
    if wanted == "yes" or (wanted == "auto" and not truth.class_names):
        drawn, ignored = true_boundaries(truth)
        result.boundaries = boundary.boundary_counts(masks, drawn, settings.tolerance, ignored)
    if annotators and result.is_label_map:
        ids, positions = compact(record.arrays["labels"])
        tables = [Contingency.of(record.geometry.expand(positions), m) for m in annotators]
        result.regions = region.region_curves([tables])
        if shared_ids and truth.has_classes:
            result.overlaps = classes.overlaps(tables[0], ids)
    elif annotators and levels is not None:
        result.regions = region.region_curves(_tables(levels, annotators))
    return result


def _tables(levels: Levels, annotators: list[np.ndarray]) -> Iterator[list[Contingency]]:
    for labels, lookups in levels:
        tables = [Contingency.of(labels, truth) for truth in annotators]
        for lookup in lookups:
            yield tables if lookup is None else [table.relabelled(lookup) for table in tables]


def _prediction(
    record: Record, settings: ScoreSettings, suppressed: bool
) -> tuple[np.ndarray, Iterable[np.ndarray], Levels | None]:
    """The thresholds, and at each of them the boundary pixels and the regions."""
    arrays, expand = record.arrays, record.geometry.expand
    thresholds = boundary.even_thresholds(settings.thresholds)
    if record.kind.has_labels or record.kind == Kind.SEGS:
        maps = arrays["segs"] if record.kind == Kind.SEGS else [arrays["labels"]]
        masks = (label_boundaries(expand(labels)) for labels in maps)
        return np.arange(1.0, len(maps) + 1), masks, ((compact(m)[1], [None]) for m in maps)
    levels: Levels | None = None
    if record.kind == Kind.UCM2:
        strength, levels = arrays["ucm2"][2::2, 2::2], _ucm_levels(arrays["ucm2"], thresholds)
    elif record.kind == Kind.HIERARCHY:
        hierarchy = Hierarchy.of(record)
        leaves = expand(hierarchy.regions)
        strength = contour_map(hierarchy, leaves)
        levels = [(leaves, (cut_lookup(hierarchy, t) for t in thresholds))]
    else:
        strength = arrays["strength"] / FULL_STRENGTH
        if settings.nms or not suppressed:
            from tmseg.maps.suppression import suppress

            strength = suppress(strength)
        strength = expand(strength)
    return thresholds, boundary.level_sets(strength, thresholds), levels


def _ucm_levels(ucm2: np.ndarray, thresholds: np.ndarray) -> Levels:
    import cv2

    def components(threshold: float) -> np.ndarray:
        return cv2.connectedComponents((ucm2 <= threshold).view(np.uint8))[1][1::2, 1::2]

    finest = components(thresholds[0])
    ids, first = np.unique(finest, return_index=True)
    inside = np.unravel_index(first, finest.shape)
    yield ids.searchsorted(finest), (components(t)[inside] for t in thresholds)


def summarise(images: Mapping[str, ImageScores]) -> Evaluation:
    """Pool the images. One whose truth is all void has no scores and no weight."""
    result = Evaluation(images={key: {} for key in images})
    first = next(iter(images.values()))
    thresholds = first.thresholds
    for key, image in images.items():
        if not np.array_equal(image.thresholds, thresholds):
            raise DataError(f"{key}: its levels differ from those of the other predictions")
    curves = {key: image.regions for key, image in images.items() if image.regions is not None}
    if curves:
        if first.is_label_map:
            for name in ("pair_f1", "ari"):
                for key, curve in curves.items():
                    result.images[key][name] = float(getattr(curve, name)[0])
                result.scores[name] = float(np.mean([result.images[key][name] for key in curves]))
        _add_classes(result, {key: images[key].overlaps for key in curves})
        _add_regions(result, curves)
    counts = {key: each.boundaries for key, each in images.items() if each.boundaries is not None}
    if counts:
        _add_boundaries(result, counts, thresholds, with_area=not first.is_label_map)
    return result


def _add_classes(result: Evaluation, overlaps: Mapping[str, np.ndarray | None]) -> None:
    tables = {key: table for key, table in overlaps.items() if table is not None}
    if len(tables) < len(overlaps):
        return
    scores = classes.class_scores(tables.values())
    result.scores |= {"accuracy": scores.accuracy, "miou": scores.miou, "class_f1": scores.class_f1}
    result.classes = scores.classes
    for key, table in tables.items():
        right = sum(
            n for label, true, n in table.tolist() if scores.classes[true]["label"] == label
        )
        result.images[key]["accuracy"] = float(right / table[:, 2].sum())


def _add_regions(result: Evaluation, curves: Mapping[str, region.RegionCurves]) -> None:
    summary = result.regions = region.summarise_regions(list(curves.values()))
    for name, own_best in (("covering", np.max), ("pri", np.max), ("vi", np.min)):
        best: region.Best = getattr(summary, name)
        result.scores |= {name: best.ods, f"{name}_ois": best.ois}
        for key, image in curves.items():
            values = getattr(image, name)
            result.images[key][name] = float(values[best.level])
            result.images[key][f"{name}_ois"] = float(own_best(values))
    result.scores["covering_best"] = summary.covering_best
    for key, image in curves.items():
        result.images[key]["covering_best"] = image.covering_best


def _add_boundaries(
    result: Evaluation, counts: Mapping[str, np.ndarray], thresholds: np.ndarray, with_area: bool
) -> None:
    summary = result.boundaries = boundary.summarise_boundaries(list(counts.values()), thresholds)
    result.scores |= {"boundary_ods": summary.ods.f, "boundary_ois": summary.ois.f}
    if with_area:
        result.scores["boundary_ap"] = summary.average_precision
    level = np.abs(thresholds - summary.ods.threshold).argmin()
    for key, image in counts.items():
        curve = boundary.precision_recall(image, thresholds)
        result.images[key]["boundary_ods"] = float(curve[level, 3])
        result.images[key]["boundary_ois"] = boundary.best_point(curve).f
