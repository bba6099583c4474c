"""GeoJSON: QuPath's objects in pixels, and GIS layers in any coordinate system."""

import json
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.io.annotations import checks, qupath
from tmseg.io.annotations.checks import entry
from tmseg.io.annotations.drawing import Frame, overlapping
from tmseg.io.annotations.layers import Feature, Layer, layer_set
from tmseg.io.annotations.map_grid import (
    LONGEST_EDGE,
    LONGITUDE_LATITUDE,
    MapGrid,
    is_on_earth,
    names_a_system,
)
from tmseg.io.annotations.numbering import FoundClass
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet, files_in
from tmseg.io.annotations.writing import FileWriter, Labelled
from tmseg.io.masks.class_lists import colour_of

HAS_PROPERTIES = True
_TYPE = re.compile(r'"type"\s*:\s*"(Feature(Collection)?|(Multi)?Polygon)"')
# Such as EPSG:32616, urn:ogc:def:crs:EPSG::32616 or .../def/crs/OGC/1.3/CRS84.
_SYSTEM = re.compile(r"([A-Za-z]\w*)[:/](?:[\d.]*[:/])?(\w+)$")
# Longitudes that are a whole turn apart are the same: a grid may have 204 where a layer has -156.
_TURNS = np.array([(0, 0), (-360, 0), (360, 0)])
_DEGREE_DIGITS = 10


def read(request: AnnotationRequest) -> AnnotationSet | None:
    """The shapes in a GeoJSON file, or in a folder of them. None for any other path."""
    files = {
        name: file
        for name, file in files_in(request, {".geojson", ".json"}).items()
        if file.suffix.lower() == ".geojson" or _TYPE.search(checks.limited_text(file))
    }
    return layer_set(request, files, partial(_Layer, request)) if files else None


class _Layer(Layer):
    def __init__(self, request: AnnotationRequest, file: Path) -> None:
        from shapely.errors import ShapelyError

        document, features = checks.read_json(file), []
        with entry(file, "the file"):
            # QuPath can also write a bare list of features, or one alone.
            document = {"features": document} if isinstance(document, list) else document
            listed = checks.checked_count(document.get("features", [document]))
            self.system = _system(document.get("crs"))
            known = {name for each in listed for name in each.get("properties") or ()}
        kinds = []
        for number, each in enumerate(listed):
            with entry(file, f"features[{number}]", ShapelyError):
                features += (found := _features(each, request.class_property))
                kinds += [qupath.kind_of(each)] * len(found)
        features = qupath.without_regions(features, kinds, file, request.qupath_regions)
        super().__init__(file, features, known)
        self.is_qupaths = not known.isdisjoint({"objectType", "object_type", "isLocked"})
        self.is_tmsegs = known >= {"label", "name", "classification"}

    def _grid(self, frame: Frame) -> tuple[MapGrid, np.ndarray] | None:
        """The way to the image's pixels, if the layer reaches the image on the map.

        With it comes a table of which feature reaches it after which of the `_TURNS`.
        """
        calibration, system = frame.calibration, self.system
        if not (calibration.transform and self.features):
            return None
        if system and not names_a_system(calibration):
            return None
        # Without `crs` the standard has degrees, and numbers that cannot be are in the image's own.
        if not system and (np.abs(self.bounds) <= (360, 90, 360, 90)).all():
            system = LONGITUDE_LATITUDE if is_on_earth(calibration) else None
        if not system and self.is_qupaths:
            return None
        grid = MapGrid(frame, system)
        views = grid.bounds - np.tile(_TURNS if grid.in_degrees else _TURNS[:1], 2)
        extent = np.r_[self.bounds[:, :2].min(axis=0), self.bounds[:, 2:].max(axis=0)]
        reach = np.column_stack([overlapping(self.bounds, view) for view in views])
        if not calibration.is_geographic:  # A projection gives one place for all the turns.
            reach &= reach.cumsum(axis=1) == 1
        return (grid, reach) if overlapping(views, extent).any() else None

    def extends_over(self, frame: Frame) -> bool:
        return self._grid(frame) is not None

    def on(self, frame: Frame) -> list[Feature]:
        import shapely

        if placed := self._grid(frame):
            grid, (near, turns) = placed[0], np.nonzero(placed[1])
            geometries = np.array([self.features[n].geometry for n in near], object)
            if not self.is_tmsegs:  # Its edges are short, also where they cross the date line.
                geometries = grid.with_short_edges(geometries)
            shifts = _TURNS[turns].repeat(shapely.get_num_coordinates(geometries), axis=0)
            moved = shapely.transform(geometries, lambda points: grid.to_pixels(points + shifts))
            return [self.features[n]._replace(geometry=each) for n, each in zip(near, moved)]
        is_placed = names_a_system(frame.calibration)
        if self.features and is_placed and (self.system or not self.is_qupaths):
            unstated = "longitude and latitude" if is_on_earth(frame.calibration) else "its grid"
            stated = self.system or f"{unstated}, as it has no 'crs'"
            raise DataError(f"{self.file}: no shape lies on the image; they are in {stated}")
        if self.system and not is_placed:
            raise DataError(f"{self.file} is in {self.system}, but its image is not georeferenced")
        return super().on(frame)


def _system(crs: Any) -> str | None:
    """The `crs` member of GeoJSON's first edition, as AUTHORITY:CODE."""
    if crs is None:
        return None
    # A compound system lists the horizontal one first, and then that of its heights.
    name = crs["properties"].get("name", "").removeprefix("urn:ogc:def:crs,")
    if not (found := _SYSTEM.search(re.split("[,+&]", name)[0])):
        raise ValueError("its 'crs' must name a system, such as EPSG:32616")
    return LONGITUDE_LATITUDE if found[2][:5] == "CRS84" else f"{found[1].upper()}:{found[2]}"


def _features(feature: Any, class_property: str | None) -> list[Feature]:
    """The feature in a list, or none if it has no geometry. Of a collection, only areas count."""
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


def _in_degrees(geometries: np.ndarray, grid: MapGrid) -> np.ndarray:
    """From pixels to longitude and latitude, each with its western end from -180 to 180."""
    import shapely

    placed = shapely.transform(shapely.segmentize(geometries, LONGEST_EDGE), grid.to_map)
    turns = np.floor((shapely.bounds(placed)[:, :1].round(_DEGREE_DIGITS) + 180) / 360)
    shifts = (turns * (360, 0)).repeat(shapely.get_num_coordinates(placed), axis=0)
    return shapely.transform(placed, lambda points: (points - shifts).round(_DEGREE_DIGITS))


class Writer(FileWriter):
    """A feature for each object or connected piece, which QuPath and a GIS both read."""

    suffixes = ".geojson", ".json"

    def part(self, image: Labelled) -> list[bytes]:
        """One plane's features, each as a line of JSON."""
        return [line for some in self.outlines(image) for line in self._lines(image, *some)]

    def _lines(
        self, image: Labelled, labels: list[int], numbers: list[int], geometries: np.ndarray
    ) -> list[bytes]:
        import shapely

        frame = Frame(image.labels.shape, image.calibration)
        on_earth = is_on_earth(image.calibration)
        is_local = bool(image.calibration.transform) and not on_earth
        if on_earth:
            geometries = _in_degrees(geometries, MapGrid(frame, LONGITUDE_LATITUDE))
        elif is_local:
            geometries = shapely.transform(geometries, MapGrid(frame, None).to_map)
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
            if not is_local:  # It is the sign of QuPath's files, whose numbers are pixels.
                properties["objectType"] = "detection" if number else "annotation"
            properties["classification"] = {"name": name, "color": colour}
            start = json.dumps({"type": "Feature", "properties": properties})[:-1]
            lines.append(f'{start}, "geometry": {text[:-1]}{plane}}}}}'.encode())
        return lines

    def write(self, parts: Iterable[list[bytes]], file: IO[bytes]) -> None:
        """Write the planes' features as one collection."""
        file.write(b'{"type": "FeatureCollection", "features": [')
        for count, line in enumerate(line for lines in parts for line in lines):
            file.write((b",\n" if count else b"\n") + line)
        file.write(b"\n]}\n")
