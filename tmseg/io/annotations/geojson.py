"""GeoJSON: QuPath's objects in pixels, and GIS layers in any coordinate system."""

import json
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.io.annotations import checks
from tmseg.io.annotations.checks import entry
from tmseg.io.annotations.drawing import Frame, overlapping
from tmseg.io.annotations.layers import Feature, Layer, layer_set
from tmseg.io.annotations.map_grid import LONGITUDE_LATITUDE, MapGrid, is_on_map
from tmseg.io.annotations.numbering import FoundClass
from tmseg.io.annotations.reading import AnnotationSet, Request, files_in
from tmseg.io.annotations.writing import FileWriter, Labelled
from tmseg.io.masks.class_lists import colour_of

HAS_PROPERTIES = True
_TYPE = re.compile(r'"type"\s*:\s*"(Feature(Collection)?|(Multi)?Polygon)"')
# Such as EPSG:32616, urn:ogc:def:crs:EPSG::32616 or .../def/crs/OGC/1.3/CRS84.
_SYSTEM = re.compile(r"([A-Za-z]\w*)[:/](?:[\d.]*[:/])?(\w+)$")
# A straight edge bends in another projection. Over this many pixels, it does so invisibly.
_LONGEST_EDGE = 64
_DEGREE_DIGITS = 10


def read(request: Request) -> AnnotationSet | None:
    files = {
        name: file
        for name, file in files_in(request, {".geojson", ".json"}).items()
        if file.suffix.lower() == ".geojson" or _TYPE.search(checks.limited_text(file))
    }
    return layer_set(request, files, partial(_Layer, request.class_property)) if files else None


class _Layer(Layer):
    def __init__(self, class_property: str | None, file: Path) -> None:
        from shapely.errors import ShapelyError

        document, features = checks.read_json(file), []
        with entry(file, "the file"):
            # QuPath can also write a bare list of features, or one alone.
            document = {"features": document} if isinstance(document, list) else document
            listed = checks.checked_count(document.get("features", [document]))
            self.system = _system(document.get("crs"))
            known = {name for each in listed for name in each.get("properties") or ()}
        for number, each in enumerate(listed):
            with entry(file, f"features[{number}]", ShapelyError):
                features += _features(each, class_property)
        super().__init__(file, features, known)
        self.is_qupaths = not known.isdisjoint({"objectType", "object_type", "isLocked"})

    def _grid(self, frame: Frame) -> tuple[MapGrid, np.ndarray] | None:
        """The way to the image's pixels and its bounds on the map, if the layer reaches it."""
        if not (is_on_map(frame.calibration) and self.features):
            return None
        # Without `crs` the standard has degrees, and numbers that cannot be are in the image's own.
        in_degrees = (np.abs(self.bounds) <= (360, 90, 360, 90)).all()
        if not (self.system or in_degrees) and self.is_qupaths:
            return None
        system = self.system or (LONGITUDE_LATITUDE if in_degrees else None)
        grid = MapGrid(frame.calibration, system)
        lattice = np.stack(np.meshgrid(*(np.linspace(-1, n + 1, 33) for n in frame.size[::-1])), -1)
        corners = grid.to_map(lattice.reshape(-1, 2))
        image = np.r_[corners.min(axis=0), corners.max(axis=0)]
        extent = np.r_[self.bounds[:, :2].min(axis=0), self.bounds[:, 2:].max(axis=0)]
        return (grid, image) if overlapping(extent[None], image)[0] else None

    def extends_over(self, frame: Frame) -> bool:
        return self._grid(frame) is not None

    def on(self, frame: Frame) -> list[Feature]:
        import shapely

        if placed := self._grid(frame):
            near = [self.features[n] for n in np.flatnonzero(overlapping(self.bounds, placed[1]))]
            moved = shapely.transform([each.geometry for each in near], placed[0].to_pixels)
            return [each._replace(geometry=geometry) for each, geometry in zip(near, moved)]
        if self.features and is_on_map(frame.calibration) and (self.system or not self.is_qupaths):
            stated = self.system or "longitude and latitude, as it has no 'crs'"
            raise DataError(f"{self.file}: no shape lies on the image; they are in {stated}")
        if self.system and not is_on_map(frame.calibration):
            raise DataError(f"{self.file} is in {self.system}, but its image is not georeferenced")
        return super().on(frame)


def _system(crs: Any) -> str | None:
    """The `crs` member of GeoJSON's first edition, as AUTHORITY:CODE."""
    if crs is None:
        return None
    if not (found := _SYSTEM.search(crs["properties"].get("name", ""))):
        raise ValueError("its 'crs' must name a system, such as EPSG:32616")
    return LONGITUDE_LATITUDE if found[2] == "CRS84" else f"{found[1].upper()}:{found[2]}"


def _features(feature: Any, class_property: str | None) -> list[Feature]:
    """An empty list if it has no geometry. Of a collection with areas, only those count."""
    import shapely

    stated = feature.get("geometry") if feature["type"] == "Feature" else feature
    if not stated:
        return []
    geometry = shapely.geometry.shape(stated)
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    if stated["type"] in ("GeometryCollection", "MultiPolygon"):
        parts = shapely.get_parts(shapely.get_parts(geometry))
        if len(areas := parts[shapely.get_dimensions(parts) == 2]):
            geometry = shapely.multipolygons(areas)
            if not geometry.is_valid:  # Parts that overlap would cancel.
                geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    properties, plane = feature.get("properties") or {}, stated.get("plane") or {}
    position = {axis: checks.whole_number(plane.get(axis.lower(), 0), axis) for axis in "ZT"}
    number = properties.get("object") if "label" in properties else None
    number = number if type(number) is int and 0 < number < 2**30 else None
    found = _class_of(properties, class_property)
    confidence = checks.confidence(properties.get("confidence"))
    return [] if geometry.is_empty else [Feature(geometry, found, position, number, confidence)]


def _class_of(properties: dict[str, Any], class_property: str | None) -> FoundClass | None:
    value = properties.get(class_property or "classification")
    if isinstance(value, str) and value.startswith("{"):  # A GIS may have saved it as text.
        value = json.loads(value)
    if value in (None, ""):
        return None
    if not isinstance(value, dict):
        whole = isinstance(value, float) and value.is_integer()
        return FoundClass.called(str(int(value) if whole else value))
    name = checks.class_name(value.get("name") or ": ".join(value["names"]))
    colour = colour_of(value["colorRGB"] & 0xFFFFFF) if "colorRGB" in value else None
    if "color" in value:
        colour = colour_of(int.from_bytes(bytes(value["color"][:3])))
    # tmseg's own label holds until another tool gives the shape a new class.
    if "label" in properties and properties.get("name") == name:
        return FoundClass(name, checks.whole_number(properties["label"], "its label"), colour)
    return FoundClass.called(name)._replace(colour=colour)


class Writer(FileWriter):
    """A feature for each object or connected piece, which QuPath and a GIS both read."""

    suffixes = ".geojson", ".json"

    def part(self, image: Labelled) -> list[bytes]:
        return [line for some in self.outlines(image) for line in self._lines(image, *some)]

    def _lines(
        self, image: Labelled, labels: list[int], numbers: list[int], geometries: np.ndarray
    ) -> list[bytes]:
        import shapely

        if is_on_map(image.calibration):
            grid = MapGrid(image.calibration, LONGITUDE_LATITUDE)
            short = shapely.segmentize(geometries, _LONGEST_EDGE)
            geometries = shapely.transform(short, lambda p: grid.to_map(p).round(_DEGREE_DIGITS))
        classes, plane = {each.id: each for each in self.contents.classes}, ""
        if image.plane:
            index = dict(zip(image.plane.axes.lower(), image.plane.index))
            plane = ',"plane":' + json.dumps({"c": -1, "z": 0, "t": 0} | index)
        lines = []
        texts = shapely.to_geojson(shapely.orient_polygons(geometries))
        for label, number, text in zip(labels, numbers, texts):
            _, name, colour = classes[label]
            properties = {"label": label, "name": name, **({"object": number} if number else {})}
            if number in image.confidences:
                properties["confidence"] = image.confidences[number]
            properties["objectType"] = "detection" if number else "annotation"
            properties["classification"] = {"name": name, "color": colour}
            start = json.dumps({"type": "Feature", "properties": properties})[:-1]
            lines.append(f'{start}, "geometry": {text[:-1]}{plane}}}}}'.encode())
        return lines

    def write(self, parts: Iterable[list[bytes]], file: IO[bytes]) -> None:
        file.write(b'{"type": "FeatureCollection", "features": [')
        for count, line in enumerate(line for lines in parts for line in lines):
            file.write((b",\n" if count else b"\n") + line)
        file.write(b"\n]}\n")
