"""What GeoJSON and ImageJ's ROIs share: a file of geometries that does not know its image."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError, SettingError, some, suggestion
from tmseg.core.planes import Plane
from tmseg.core.records import Source
from tmseg.io.annotations import reading
from tmseg.io.annotations.drawing import Drawing, Frame, Shape, overlapping
from tmseg.io.annotations.numbering import FoundClass, Numbering, exported_classes
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet, Entry
from tmseg.io.images.pixels import upright_size

log = logging.getLogger(__name__)
# The class of shapes that have none: where none has one, and where others do.
_OBJECT, _UNCLASSIFIED = "object", "unclassified"


class Feature(NamedTuple):
    geometry: Any  # shapely's. Where an even number of its rings overlap, there is a hole.
    found: FoundClass | None
    # From 0: along "Z" and "T", or among all the stack's planes under "plane", or under "page"
    # among all its planes' channels. With none, it is on every plane.
    position: Mapping[str, int]
    number: int | None = None  # Of its object, if tmseg exported it.
    confidence: float | None = None

    @property
    def is_area(self) -> bool:
        return self.geometry.geom_type.endswith("Polygon")


class Layer:
    """One file's features. Unless a subclass says otherwise, their coordinates are pixels."""

    on_stored_rows = False  # Whether its tool shows a TIFF as stored, whatever its orientation.

    def __init__(self, file: Path, features: list[Feature], properties: set[str]) -> None:
        import shapely

        self.file, self.features, self.properties = file, features, properties
        self.bounds = shapely.bounds([each.geometry for each in features]).reshape(-1, 4)

    def extends_over(self, frame: Frame) -> bool:
        """Whether its place on the map shows that it belongs to this image."""
        return False

    def on(self, frame: Frame) -> list[Feature]:
        """The features in the image's pixels."""
        import shapely

        geometries, (height, width) = [each.geometry for each in self.features], frame.size
        inside = overlapping(self.bounds, (0, 0, width, height))
        if len(inside) and (not inside.any() or 0 < shapely.area(geometries).sum() < 1):
            raise DataError(
                f"{self.file}: its shapes cover none of the image's {width}x{height} pixels; "
                "coordinates on a map need a georeferenced image in that place"
            )
        if not inside.all():
            log.warning("%s: %d shapes lie outside the image", self.file, (~inside).sum())
        return self.features


def layer_set(
    request: AnnotationRequest, files: Mapping[str, Path], parse: Callable[[Path], Layer]
) -> AnnotationSet:
    """The annotations of files that are each named for an image or a stack."""
    if (images := request.sized()) is None:
        raise DataError(f"{request.path}: shapes do not hold their image's size; give --images")
    parse, stacks = lru_cache(1)(parse), images.stacks()
    owners = _owners(request, files, images, parse)
    found, dimensions, properties = dict[FoundClass | None, None](), set(), set[str]()
    numbered = False  # Only tmseg's own exports give a shape the number of its object.
    for file in dict.fromkeys(owners.values()):
        features = parse(file).features
        numbered |= any(each.number for each in features)
        areas = [each for each in features if each.is_area]
        found |= dict.fromkeys(each.found for each in areas or features)
        dimensions |= {each.is_area for each in features}
        properties |= parse(file).properties
    if (wanted := request.class_property) and wanted not in properties:
        hint = suggestion(wanted, properties) if properties else "they have none"
        raise SettingError(f"--class-property: no shape in {request.path} has '{wanted}'; {hint}")
    if len(dimensions) > 1:
        log.warning("%s: points and lines have no area, and are left out", request.path)
    strokes = dimensions == {False}
    default = FoundClass(_UNCLASSIFIED if any(found) else _OBJECT)
    numbering, labels = _numbering({each: each or default for each in found}, request, strokes)

    @lru_cache(1)
    def placed(stack: str) -> tuple[Frame, dict[str, list[Shape]], int]:
        if stack not in stacks:
            raise DataError(f"{owners[stack]}: there is no image '{stack}' to take the size from")
        frame, layer = reading.frame_in(images, stacks[stack][0]), parse(owners[stack])
        orientation = frame.orientation if layer.on_stored_rows else 1
        as_drawn = frame._replace(size=upright_size(frame.size, orientation))
        features = [each for each in layer.on(as_drawn) if each.is_area != strokes]
        planes = {key: images.planes.get(key) for key in stacks[stack]}
        return frame, _by_plane(features, labels, planes, frame.channels, layer.file), orientation

    def fetch(stack: str, key: str) -> partial[Drawing]:
        from tmseg.maps.outlines import filled

        frame, shapes, orientation = placed(stack)
        return partial(Drawing, frame, shapes[key], filled, numbering.uncovered, orientation)

    entries = {
        key: Entry(owners[stack], partial(fetch, stack, key))
        for stack in sorted(owners)
        for key in stacks.get(stack, [stack])
    }
    planes = [key for key in entries if key in images.planes]
    drawn = {key for key in planes if placed(images.file_key(key))[1][key]}
    undrawn = frozenset(planes) - drawn
    return AnnotationSet(
        numbering, entries, images=images, undrawn=undrawn, numbers_bodies=numbered
    )


def _owners(
    request: AnnotationRequest,
    files: Mapping[str, Path],
    images: Source,
    parse: Callable[[Path], Layer],
) -> dict[str, Path]:
    """Each image's or stack's file. One layer of a map serves all the images that it reaches."""
    stacks = images.stacks()
    keys = request.keys_of(files, stacks)
    owners = {key: files[name] for name, key in keys.items()}
    if request.path.is_dir() or not owners.keys().isdisjoint(stacks):
        return owners
    reached = [
        stack
        for stack, own in stacks.items()
        if len(stacks) == 1 or parse(request.path).extends_over(reading.frame_in(images, own[0]))
    ]
    if not reached:
        raise DataError(
            f"{request.path}: which of {some(stacks, 3)} is its image? Name the file for one"
        )
    return dict.fromkeys(reached, request.path)


def _numbering(
    found: dict[FoundClass | None, FoundClass], request: AnnotationRequest, strokes: bool
) -> tuple[Numbering, dict[FoundClass | None, int]]:
    """The numbering, and each found class's label. A list names those that are only numbers."""
    listed = request.names or (exported_classes(request.path) if request.path.is_dir() else None)
    names = {str(each.id): each.name for each in listed or ()}
    if all(each.name.isdecimal() and each.name not in names.values() for each in found.values()):
        found = {key: c._replace(name=names.get(c.name, c.name)) for key, c in found.items()}
    numbering = Numbering(sorted(found.values(), key=lambda each: each.name), listed, strokes)
    if numbering.unlisted:
        log.warning("%s: classes that the list lacks: %s", request.path, some(numbering.unlisted))
    return numbering, {key: numbering[each.name] for key, each in found.items()}


def _by_plane(
    features: Sequence[Feature],
    labels: dict[FoundClass | None, int],
    planes: Mapping[str, Plane | None],
    channels: int,
    file: Path,
) -> dict[str, list[Shape]]:
    """Each plane's shapes, with smaller ones later, so that they lie on top."""
    import shapely

    geometries = np.array([each.geometry for each in features], object)
    if features and not features[0].is_area:
        # A point marks the pixel that it lies in, and a line those that it runs through.
        centred = shapely.transform(geometries, lambda points: np.floor(points) + 0.5)
        geometries = shapely.buffer(centred, 0.5, cap_style="square")
    free = count(max((each.number or 0 for each in features), default=0) + 1)
    seen, numbers = set(), []
    for each in features:  # A copy that was pasted in the same plane is another object.
        identity = each.number, *each.position.items()
        numbers.append(each.number if each.number and identity not in seen else next(free))
        seen.add(identity)
    shapes: dict[str, list[Shape]] = {key: [] for key in planes}
    first = next(iter(planes.values()))
    keys = {plane.index if plane else (): key for key, plane in planes.items()}
    bounds = shapely.bounds(geometries).tolist()
    for n in np.argsort(-shapely.area(geometries), kind="stable").tolist():
        each = features[n]
        shape = Shape(labels[each.found], numbers[n], bounds[n], geometries[n], each.confidence)
        if not (indices := _indices_at(each.position, first, channels)):
            where = " ".join(f"{axis} {at + 1}" for axis, at in each.position.items())
            raise DataError(f"{file}: a shape lies at {where}, which its image does not have")
        for index in filter(keys.__contains__, indices):  # --only may have left planes out.
            shapes[keys[index]].append(shape)
    return shapes


def _indices_at(
    position: Mapping[str, int], plane: Plane | None, channels: int
) -> list[tuple[int, ...]]:
    """The planes at a position, in the stack that `plane` is of. Empty if it lies outside."""
    lengths = dict(zip(plane.axes, plane.shape)) if plane else {}
    if position.keys() & {"plane", "page"}:
        if plane is None:  # ImageJ counts the channels of a flat image as its planes.
            return [()]
        number = position["plane"] if "plane" in position else position["page"] // channels
        if number >= math.prod(plane.shape):
            return []
        position = dict(zip(plane.axes, map(int, np.unravel_index(number, plane.shape))))
    elif [*lengths] == ["T"] and "Z" in position and not position.get("T"):
        position = {"T": position["Z"]}  # Viewers take a film whose file names no axes for Z.
    if any(index >= lengths.get(axis, 1) for axis, index in position.items()):
        return []
    return list(product(*([position[a]] if a in position else range(lengths[a]) for a in lengths)))
