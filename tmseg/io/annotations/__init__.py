"""Annotation tools' formats, one module each, listed in `registry.ANNOTATION_FORMATS`.

A module that can be read has `read`, which gives None for a path in another format. One that can
be written has `Writer`.
"""

from pathlib import Path

from tmseg.core import registry
from tmseg.core.header import ClassList
from tmseg.core.records import Source
from tmseg.io.annotations.reading import AnnotationSet, Request
from tmseg.io.keys.pairing import Pairing
from tmseg.io.output.folder_index import listed_files


def open_annotations(
    path: Path,
    names: ClassList | None = None,
    images: Source | None = None,
    recursive: bool = False,
    suffix: str | None = None,
) -> AnnotationSet | None:
    """The shapes in a file or folder, or None if it holds anything else.

    `names` gives the ids of the classes that it lists. `images` holds a record of each image's
    size, under the key that the annotations are to have, or under that key and a `suffix`.
    """
    if path.is_dir() and listed_files(path) is not None:
        return None
    recursive = recursive or any("/" in key for key in (images.keys if images else ()))
    request = Request(path, names, images, recursive, Pairing(suffix))
    for entry in registry.ANNOTATION_FORMATS.values():
        read = getattr(registry.resolve(entry), "read", None)
        if read and (annotations := read(request)):
            return annotations
    return None
