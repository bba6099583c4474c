"""The counts that one prediction adds to a set's scores.

Only boundaries need numba, which takes longer to load than a hundred images take to score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from tmseg.core.header import Kind
from tmseg.core.records import FULL_STRENGTH, VOID, Hierarchy, Record, Truth
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.maps.ids import compact, label_boundaries
from tmseg.maps.toolbox_suppression import toolbox_suppress
from tmseg.metrics import boundary, classes, region
from tmseg.metrics.contingency import Contingency
from tmseg.metrics.objects import ObjectOverlaps

# A label map, and lookups that relabel it into one level each, from the finest up.
Levels = Iterable[tuple[np.ndarray, Iterable[np.ndarray | None]]]


class Suppression(StrEnum):
    """What is done to a boundary map before it is thresholded."""

    NONE = "none"
    TOOLBOX = "toolbox"  # As papers do it.
    OWN = "tmseg"


@dataclass(frozen=True)
class Plan:
    """What to compute for each image."""

    settings: ScoreSettings
    suppression: Suppression = Suppression.NONE
    boundaries: bool = False
    classes: bool = False
    bands: bool = False
    objects: bool = False
    foreground: bool = False  # Whether the classes are only "in an object" or not.


@dataclass
class ImageScores:
    """What one image adds to the set's scores. A part that does not apply is None."""

    thresholds: np.ndarray
    boundaries: np.ndarray | None = None
    regions: region.RegionCurves | None = None
    overlaps: np.ndarray | None = None
    bands: np.ndarray | None = None
    objects: ObjectOverlaps | None = None
    is_label_map: bool = False
    one_region: "ImageScores | None" = None  # What a map with a single label would score.


def true_boundaries(truth: Truth) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Each annotator's thin boundaries, and the pixels where void leaves all of them silent."""
    from tmseg.maps.thinning import thin

    if truth.boundaries is not None:
        return truth.boundaries, None
    unknown = [(m == VOID) | label_boundaries(m == VOID) for m in truth.segmentations]
    drawn = [thin(label_boundaries(m)) & ~void for m, void in zip(truth.segmentations, unknown)]
    return drawn, np.all(unknown, axis=0)


def score_image(record: Record, truth: Truth, plan: Plan) -> ImageScores:
    """Score a record that holds labels, a boundary map, a hierarchy, `ucm2` or `segs`."""
    thresholds, masks, levels = _prediction(record, plan)
    result = ImageScores(thresholds, is_label_map=record.kind.has_labels)
    annotators = [m for m in truth.segmentations if m.max() != VOID]
    if truth.segmentations and not annotators:
        return result
    if plan.boundaries:
        drawn, ignored = true_boundaries(truth)
        result.boundaries = boundary.boundary_counts(masks, drawn, plan.settings.tolerance, ignored)
    if annotators and result.is_label_map:
        ids, cells = compact(record.arrays["labels"])
        positions = record.geometry.expand(cells)
        tables = [Contingency.of(positions, m) for m in annotators]
        result.regions = region.region_curves([tables])
        blank = [table.relabelled(np.zeros_like(ids)) for table in tables]
        result.one_region = replace(result, boundaries=None, regions=region.region_curves([blank]))
        if plan.objects and truth.objects is not None:
            found = record.geometry.expand(record.arrays["objects"])
            result.objects = ObjectOverlaps.of(found, ids[positions], truth.objects, annotators[0])
        if plan.classes and truth.has_classes:
            result.overlaps = classes.overlaps(tables[0], ids)
            result.one_region.overlaps = classes.overlaps(blank[0], np.zeros(1))
            if plan.bands:
                result.bands = classes.band_overlaps(positions, ids, annotators[0])
    elif annotators and levels is not None:
        result.regions = region.region_curves(_tables(levels, annotators))
    return result


def _tables(levels: Levels, annotators: list[np.ndarray]) -> Iterator[list[Contingency]]:
    """Each level is made from the one before it, whose tables are ever smaller."""
    for labels, lookups in levels:
        tables = [Contingency.of(labels, truth) for truth in annotators]
        before = np.arange(labels.max() + 1)
        for lookup in lookups:
            if lookup is not None and not np.array_equal(lookup, before):
                step = np.zeros(before.max() + 1, lookup.dtype)
                step[before] = lookup
                tables, before = [table.relabelled(step) for table in tables], lookup
            yield tables


def _prediction(
    record: Record, plan: Plan
) -> tuple[np.ndarray, Iterable[np.ndarray], Levels | None]:
    """The thresholds, and at each of them the boundary pixels and the regions."""
    arrays, expand = record.arrays, record.geometry.expand
    thresholds = boundary.even_thresholds(plan.settings.thresholds)
    if record.kind.has_labels or record.kind == Kind.SEGS:
        maps = arrays["segs"] if record.kind == Kind.SEGS else [arrays["labels"]]
        masks = (label_boundaries(expand(labels)) for labels in maps)
        return np.arange(1.0, len(maps) + 1), masks, ((compact(m)[1], [None]) for m in maps)
    levels: Levels | None = None
    if record.kind == Kind.UCM2:
        strength, levels = arrays["ucm2"][2::2, 2::2], _ucm_levels(arrays["ucm2"], thresholds)
    elif record.kind == Kind.HIERARCHY:
        from tmseg.maps.cuts import contour_map, cut_lookup

        hierarchy = Hierarchy.of(record)
        leaves = expand(hierarchy.regions)
        strength = contour_map(hierarchy, leaves)
        levels = [(leaves, (cut_lookup(hierarchy, t) for t in thresholds))]
    else:
        strength = arrays["strength"] / FULL_STRENGTH
        if plan.suppression == Suppression.TOOLBOX:
            strength = toolbox_suppress(strength, plan.settings.nms_radius)
        elif plan.suppression == Suppression.OWN:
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
