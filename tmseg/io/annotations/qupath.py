"""QuPath finds cells inside an annotation, and exports that annotation along with them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.io.annotations.layers import Feature

log = logging.getLogger(__name__)
# QuPath's kinds of object. Its early versions gave the Java class as the feature's id.
_KINDS = dict.fromkeys(("cell", "detection", "tile"), "detection")
_KINDS |= dict.fromkeys(("annotation", "tmacore", "tma_core"), "annotation")
# A cell that was added by hand is an annotation too, but not this much larger than every other.
_MOST_CELL_AREA = 4


def kind_of(feature: Any) -> str | None:
    """Whether QuPath calls a GeoJSON feature a "detection" or an "annotation". None for others."""
    properties = feature.get("properties") or {}
    kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))
    return _KINDS.get(kind.lower().removeprefix("path").removesuffix("object"))


def without_parents(features: list[Feature], kinds: list[str | None], file: Path) -> list[Feature]:
    """The features, less the annotations that only mark where the objects were sought.

    Such an annotation holds a detection, or has no class and holds several other annotations. One
    in which nothing was found is known by having the class of such a parent, and by its size.
    """
    import shapely

    geometries = np.array([each.geometry for each in features], object)
    areas, is_detection = shapely.area(geometries), np.array(kinds, object) == "detection"
    annotations = [n for n, kind in enumerate(kinds) if kind == "annotation" and areas[n]]
    if not (annotations and (is_detection.any() or any(each.found is None for each in features))):
        return features
    centres, parents, largest = shapely.STRtree(shapely.point_on_surface(geometries)), set(), 0.0
    for n in annotations:
        inside = centres.query(geometries[n], "contains")
        inside = inside[(areas[inside] > 0) & (areas[inside] < areas[n])]
        held = [m for m in inside if features[m].position == features[n].position]
        if is_detection[held].any() or (features[n].found is None and len(held) > 1):
            parents.add(n)
            largest = max(largest, areas[held].max())
    classes = {features[n].found for n in parents}
    large = (n for n in annotations if areas[n] > _MOST_CELL_AREA * largest)
    if parents := parents | {n for n in large if features[n].found in classes}:
        log.info("%s: %d annotations that enclose objects are left out", file, len(parents))
    return [each for n, each in enumerate(features) if n not in parents]
