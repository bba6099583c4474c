"""Annotation tools' formats, one module each, listed in `registry.ANNOTATION_FORMATS`.

A module that can be read has `read`, which gives None for a path in another format. One that can
be written has `Writer`.
"""

from pathlib import Path
from typing import Any

from tmseg.core import registry
from tmseg.core.errors import SettingError
from tmseg.core.header import ClassList
from tmseg.core.records import Source
from tmseg.io.annotations.checks import not_read
from tmseg.io.annotations.reading import AnnotationRequest, AnnotationSet
from tmseg.io.output.folder_index import listed_files

# By their suffixes: what such files are, and the way to a format that is read.
_NOT_READ = {
    ".json": ("this kind of JSON", "it reads COCO, labelme and GeoJSON"),
    ".zip": ("zip files, apart from ImageJ's RoiSet.zip", "unzip it, and name the folder"),
    ".xml .csv .ndjson .jsonl": ("annotations in this format", "export them as COCO or masks"),
    ".shp .gpkg .kml .kmz .gml .fgb": ("this GIS format", "save the layer as GeoJSON"),
    ".qpdata .qpproj": ("QuPath's own files", "export the objects as GeoJSON"),
}


def open_annotations(
    path: Path, names: ClassList | None = None, images: Source | None = None, **told: Any
) -> AnnotationSet | None:
    """The shapes in a file or folder, or None if it holds anything else.

    The arguments are the fields of `AnnotationRequest`.
    """
    if path.is_dir() and listed_files(path) is not None:
        return None
    request = AnnotationRequest(path, names, images, **told)
    if images and any("/" in key for key in images.keys):
        request = request._replace(recursive=True)
    for name, entry in registry.ANNOTATION_FORMATS.items():
        module = registry.resolve(entry)
        if hasattr(module, "read") and (annotations := module.read(request)):
            if request.class_property and not hasattr(module, "HAS_PROPERTIES"):
                raise SettingError(f"--class-property is for GeoJSON and ROIs; {path} is {name}")
            return annotations
    for suffixes, explanation in _NOT_READ.items():
        if path.suffix.lower() in suffixes.split() and path.is_file():
            raise not_read(path, *explanation)
    return None
