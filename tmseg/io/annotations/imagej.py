"""ImageJ's regions of interest: a `.roi` file, or the ROI Manager's `RoiSet.zip`."""

import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from tmseg.io.annotations import checks
from tmseg.io.annotations.checks import entry
from tmseg.io.annotations.layers import Feature, Layer, layer_set
from tmseg.io.annotations.numbering import FoundClass
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet, files_in
from tmseg.io.annotations.writing import FileWriter, Labelled
from tmseg.io.images.pixels import upright

HAS_PROPERTIES = True
_SET_NAME = re.compile(r"(?i)(?<=.)/RoiSet$|(?<![^/])RoiSet[_\- ]|(?<=[^/])[_\-. ]?RoiSet$")
# The ROI Manager names a ROI of a stack by its plane, row and column.
_MANAGERS_NAME = re.compile(r"(\d{4,})-\d{4,}-\d{4,}")
_LAST_GROUP = 255
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, EOFError, OSError
# Of a TIFF's orientations, these two undo each other. Each of the others undoes itself.
_UNDONE_BY = {6: 8, 8: 6}


class _RoiSet(Layer):
    on_stored_rows = True


def read(request: AnnotationRequest) -> AnnotationSet | None:
    files = files_in(request, {".zip", ".roi"})
    files = {_SET_NAME.sub("", name): file for name, file in files.items() if _has_rois(file)}
    return layer_set(request, files, partial(_layer, request.class_property)) if files else None


def _has_rois(file: Path) -> bool:
    """An empty zip is the set of an image in which nothing was found."""
    if file.suffix.lower() == ".roi":
        return True
    with entry(file, "the file", *_ZIP_ERRORS), zipfile.ZipFile(file) as archive:
        return not archive.namelist() or any(map(_is_roi, archive.infolist()))


def _is_roi(member: zipfile.ZipInfo) -> bool:
    """macOS adds a hidden file for each one that it zips."""
    return member.filename.lower().endswith(".roi") and Path(member.filename).name[0] != "."


def _contents(file: Path) -> Iterator[tuple[str, bytes]]:
    if file.suffix.lower() == ".roi":
        yield file.name, file.read_bytes()
        return
    with entry(file, "the file", *_ZIP_ERRORS), zipfile.ZipFile(file) as archive:
        members = checks.checked_count(list(filter(_is_roi, archive.infolist())))
        checks.check_bytes(file, sum(member.file_size for member in members))
        yield from ((member.filename, archive.read(member)) for member in members)


def _layer(class_property: str | None, file: Path) -> Layer:
    from roifile import ImagejRoi

    from tmseg.io.annotations.roi_shapes import geometry_of

    features, known = [], {"name", "group"}
    for member, content in _contents(file):
        with entry(file, member, struct.error):
            roi = ImagejRoi.frombytes(content)
            lines = (line.partition(": ") for line in roi.props.splitlines())
            properties = {"name": roi.name or Path(member).stem, "group": str(roi.group or "")}
            properties |= {name: value for name, _, value in lines}
            known |= properties.keys()
            found = _class_of(properties, class_property)
            number = checks.whole_number(properties.get("tmseg_object", 0), "its object")
            feature = Feature(geometry_of(roi), found, _position(roi, properties), number)
            features += _on_own_planes(feature, roi.counter_positions)
    return _RoiSet(file, features, known)


def _on_own_planes(feature: Feature, pages: np.ndarray | None) -> list[Feature]:
    """The multi-point tool makes one ROI for a whole stack, with each point's page, or else 0."""
    import shapely

    if pages is None:
        return [feature]
    points = shapely.get_coordinates(feature.geometry)
    return [
        feature._replace(
            geometry=shapely.multipoints(points[pages == page]),
            position={"page": page - 1} if page else feature.position,
        )
        for page in np.unique(pages).tolist()
    ]


def _class_of(properties: dict[str, str], class_property: str | None) -> FoundClass | None:
    """tmseg's own class holds until the ROI is moved to another group."""
    if not class_property and "tmseg_label" in properties:
        label = checks.whole_number(properties["tmseg_label"], "its label")
        if int(properties["group"] or 0) == _group(label):
            return FoundClass(checks.class_name(properties["class"]), label)
    value = properties.get(class_property or "group", "").strip()
    return FoundClass.called(value) if value else None


def _group(label: int) -> int:
    return label if label <= _LAST_GROUP else 0


def _position(roi: Any, properties: dict[str, str]) -> dict[str, int]:
    named = _MANAGERS_NAME.match(properties["name"])
    stated = {"Z": roi.z_position, "T": roi.t_position}
    if not (roi.c_position or any(stated.values())):
        stated = {"plane": roi.position or (int(named[1]) if named else 0)}
    return {axis: number - 1 for axis, number in stated.items() if number > 0}


class Writer(FileWriter):
    """A traced ROI for each object or connected piece; a composite if it has holes or parts."""

    suffixes = (".zip",)

    def part(self, image: Labelled) -> list[tuple[str, bytes]]:
        from tmseg.io.annotations.roi_shapes import roi_of

        if image.orientation != 1:  # ImageJ shows the rows as they are stored.
            back = _UNDONE_BY.get(image.orientation, image.orientation)
            labels, objects = (
                None if each is None else np.ascontiguousarray(upright(each[:, :], back))
                for each in (image.labels, image.objects)
            )
            image = image._replace(labels=labels, objects=objects)  # type: ignore[arg-type]
        classes, members = {each.id: each for each in self.contents.classes}, []
        plane = image.plane
        place = "-" + plane.key.rpartition("@")[2] if plane else ""
        regions = (region for some in self.outlines(image) for region in zip(*some))
        for count, (label, number, geometry) in enumerate(regions, 1):
            roi, (_, name, colour) = roi_of(geometry), classes[label]
            # The class is in the name for people, and in the properties for programs.
            roi.name = re.sub(r"[^\w ]", "_", name) + f"{place}-{number or f'p{count}'}"
            roi.props = f"class: {' '.join(name.split())}\ntmseg_label: {label}\n"
            roi.props += f"tmseg_object: {number}\n" * bool(number)
            roi.group, roi.stroke_color = _group(label), bytes([255, *(colour or ())])
            if plane and len(plane.axes) == 1:
                roi.position = plane.number + 1
            if plane and plane.axes == "T":
                # ImageJ drops `position` beside `t_position`, and heeds that only in a hyperstack.
                # In a plain stack the ROI Manager then takes the frame from a name of its own form.
                where = plane.number + 1, (roi.top + roi.bottom) // 2, (roi.left + roi.right) // 2
                digits = max(4, len(str(max(where))))
                roi.name = "-".join(f"{n:0{digits}}" for n in where) + f" {roi.name}"
            if plane:
                index = {axis: n + 1 for axis, n in zip(plane.axes, plane.index)}
                roi.z_position, roi.t_position = index.get("Z", 0), index.get("T", 0)
            members.append((f"{roi.name}.roi", roi.tobytes()))
        return members

    def write(self, parts: Iterable[list[tuple[str, bytes]]], file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in (member for members in parts for member in members):
                # A ZipInfo has a fixed date, so the same labels give the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
