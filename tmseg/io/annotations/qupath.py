"""QuPath finds cells inside an annotation, and exports that annotation along with them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.io.annotations.layers import Feature

log = logging.getLogger(__name__)
# QuPath's kinds of object. Its early versions gave the Java class as the feature's id.
_KINDS = dict.fromkeys(("cell", "detection", "tile"), "detection")
_KINDS |= dict.fromkeys(("annotation", "tmacore", "tma_core"), "annotation")
# A cell that was added by hand is an annotation too. One that is this many times as large as every
# cell is more likely a region in which nothing was found.
_MOST_CELL_AREA = 4


def kind_of(feature: Any) -> str | None:
    """Whether QuPath calls a GeoJSON feature a "detection" or an "annotation". None for others."""
    properties = feature.get("properties") or {}
    kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))
    return _KINDS.get(kind.lower().removeprefix("path").removesuffix("object"))


def without_regions(
    features: list[Feature], kinds: list[str | None], file: Path, told: str | None
) -> list[Feature]:
    """The features, less the annotations that only mark where objects were sought.

    The file shows an annotation to be such a region if it holds a detection, which is how QuPath
    itself finds a detection's parent; or if it has a named class that such a parent has, and no
    detection. Other annotations only look like regions, and `told` (`--qupath-regions`) must say
    whether to "keep" or "drop" them: those with no class that hold several others, and very large
    ones with the class of a region.
    """
    import shapely

    geometries = np.array([each.geometry for each in features], object)
    areas, is_detection = shapely.area(geometries), np.array(kinds, object) == "detection"
    annotations = [n for n, kind in enumerate(kinds) if kind == "annotation" and areas[n]]
    if told == "keep" or not annotations:
        return features
    centres, largest = shapely.STRtree(shapely.point_on_surface(geometries)), 0.0
    regions, doubtful = set[int](), set[int]()
    for n in annotations:
        inside = centres.query(geometries[n], "contains")
        inside = inside[(areas[inside] > 0) & (areas[inside] < areas[n])]
        held = [m for m in inside if features[m].position == features[n].position]
        if is_detection[held].any() or (features[n].found is None and len(held) > 1):
            (regions if is_detection[held].any() else doubtful).add(n)
            largest = max(largest, areas[held].max())
    of_cells = {features[n].found for n in np.flatnonzero(is_detection)}
    only_of_regions = {features[n].found for n in regions} - of_cells - {None}
    regions |= {n for n in annotations if features[n].found in only_of_regions}
    classes = {features[n].found for n in regions | doubtful}
    large = (n for n in annotations if areas[n] > _MOST_CELL_AREA * largest)
    doubtful |= {n for n in large if features[n].found in classes} - regions
    if doubtful and not told:
        raise DataError(
            f"{file}: {len(doubtful)} annotations may only mark where objects were sought; "
            "give --qupath-regions drop, or --qupath-regions keep to read every annotation"
        )
    if regions := regions | doubtful:
        log.info("%s: %d annotations in which objects were sought are left out", file, len(regions))
    return [each for n, each in enumerate(features) if n not in regions]
