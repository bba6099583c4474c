"""A set's scores, pooled from its images' counts."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.metrics import boundary, region
from tmseg.metrics.classes import Confusion, class_scores, image_means
from tmseg.metrics.image_scores import ImageScores
from tmseg.metrics.objects import (
    ObjectOverlaps,
    by_image,
    object_bias,
    object_counts,
    object_scores,
)

# Says which class each label of a table stands for.
Assign = Callable[[Confusion], dict[int, int]]


@dataclass
class Evaluation:
    """A set's scores: by name, by image and by class, with the curves behind them."""

    scores: dict[str, float] = field(default_factory=dict)
    images: dict[str, dict[str, float]] = field(default_factory=dict)
    classes: dict[int, dict[str, Any]] = field(default_factory=dict)
    assignment: dict[int, int] = field(default_factory=dict)
    confusion: Confusion | None = None  # With class ids for labels.
    boundaries: boundary.BoundarySummary | None = None
    regions: region.RegionSummary | None = None
    object_counts: dict[str, np.ndarray] = field(default_factory=dict)  # By image or stack.
    objects: Counter[str] = field(default_factory=Counter)  # How many had each outcome.
    bias: dict[str, float] = field(default_factory=dict)  # From `object_bias`.


def summarise(images: Mapping[str, ImageScores], assign: Assign) -> Evaluation:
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
        _add_classes(result, {key: images[key] for key in curves}, assign)
        _add_regions(result, curves)
    counts = {key: each.boundaries for key, each in images.items() if each.boundaries is not None}
    if counts:
        _add_boundaries(result, counts, thresholds, with_area=not first.is_label_map)
    return result


def _add_classes(result: Evaluation, images: Mapping[str, ImageScores], assign: Assign) -> None:
    tables = {key: each.overlaps for key, each in images.items() if each.overlaps is not None}
    if len(tables) < len(images):
        return
    confusion = Confusion.of(tables.values())
    result.assignment = assignment = assign(confusion)
    result.confusion = confusion.assigned(assignment)
    result.scores |= result.confusion.areas().means()
    result.classes = class_scores(confusion, assignment).classes
    for key, accuracy, miou in zip(tables, *image_means(list(tables.values()), assignment)):
        result.images[key] |= {"accuracy": accuracy, "miou": miou}


def add_bands(result: Evaluation, bands: Mapping[str, np.ndarray]) -> None:
    """Boundary IoU, from each image's `band_overlaps` with class ids for labels."""
    areas = Confusion.of(bands.values()).areas()
    result.scores["boundary_iou"] = float(areas.iou.mean())
    for id_, iou in zip(areas.ids.tolist(), areas.iou.tolist()):
        result.classes[id_]["boundary_iou"] = iou
    for key, iou in zip(bands, image_means(list(bands.values()))[1]):
        result.images[key]["boundary_iou"] = iou


def add_objects(result: Evaluation, images: Mapping[str, ObjectOverlaps], by_class: bool) -> None:
    """Add the object scores. With `by_class`, a match needs the right class."""
    result.bias = object_bias(images.values())
    for key, tables in images.items():
        counts, outcomes = object_counts(tables, result.assignment if by_class else None)
        result.object_counts[key] = counts
        result.objects.update(outcomes)
        result.images[key] = object_scores(by_image([counts])) | result.images.get(key, {})
    result.scores = object_scores(by_image(result.object_counts.values())) | result.scores
    for id_, row in result.classes.items() if by_class else ():
        counts = by_image(result.object_counts.values(), id_)
        true, found = counts[:, :2].sum(axis=0).astype(int).tolist()
        if true or found:
            row |= {"true": true, "found": found} | object_scores(counts[counts.any(axis=1)])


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
    # A label map has a single level, and so no curve whose area or end could be scored.
    result.scores |= dict(list(summary.scores.items())[: 4 if with_area else 2])
    level = np.abs(thresholds - summary.ods.threshold).argmin()
    for key, image in counts.items():
        curve = boundary.precision_recall(image, thresholds)
        result.images[key]["boundary_ods"] = float(curve[level, 3])
        result.images[key]["boundary_ois"] = boundary.best_point(curve).f
