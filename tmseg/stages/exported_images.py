"""What an export takes from the images: their names, sizes, places, and copies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.records import Record, Source, required, unchanged
from tmseg.io.annotations.reading import frame_in
from tmseg.io.annotations.writing import FolderWriter, Labelled, Writer, png_bytes
from tmseg.io.images.sources import Images
from tmseg.io.output.folder_contents import FolderContents
from tmseg.report.overlays import full_size
from tmseg.stages.run import check_same_size

_PLAIN_MODES = ("L", "P", "RGB", "RGBA")


def frames_of(images: Images) -> Source:
    """The images as records without pixels: only their size, calibration and orientation."""

    def read(key: str) -> Record:
        frame = frame_in(images, key)
        notes = {"calibration": frame.calibration.to_json(), "orientation": frame.orientation}
        return Record(key, Kind.PICTURES, Geometry.plain(frame.size), {}, notes)

    return replace(images, read=read, decode=unchanged)


def placed(labels: Record, frame: Record) -> Record:
    """The labels, with their image's pixel size and place if they have none of their own."""
    check_same_size(labels, frame, "image")
    is_known = labels.calibration.to_json() or not frame.calibration.to_json()
    taken = {} if is_known else {"calibration": frame.notes["calibration"]}
    return replace(labels, notes=labels.notes | taken)


class ImageInput(NamedTuple):
    """What a worker gets of one image."""

    file_name: str
    frame: Record | None = None
    view: Callable[[], Record] | None = None
    needs_picture: bool = False
    embeds_picture: bool = False

    def labelled(self, record: Record) -> Labelled:
        """The labels at full size, together with what a writer needs of their image."""
        record = placed(record, self.frame) if self.frame else record
        objects = record.arrays.get("objects")
        rgb = full_size(required(self.view)) if self.view else None
        return Labelled(
            record.key,
            record.geometry.expand(record.arrays["labels"]),
            None if objects is None else record.geometry.expand(objects),
            record.plane,
            record.calibration,
            self.file_name,
            rgb,
            png_bytes(Image.fromarray(rgb)) if rgb is not None and self.needs_picture else None,
            self.embeds_picture,
            record.confidences,
            (self.frame or record).notes.get("orientation", 1),
        )


class ExportedImages:
    """The images that go with an export: what each is called, and whether it is copied.

    An image is copied as it is, or as an 8-bit PNG if the other tool could not open it.
    """

    def __init__(
        self, source: Source, images: Images | None, writer: Writer, folder: Path | None
    ) -> None:
        self._source, self._folder, self._writer = source, folder, writer
        self._images = images and images.in_full().paired_with(source)
        self._files = self._images.files if self._images else {}
        held = FolderContents(folder).results.values() if folder else ()
        self._ours = {name for result in held for name in result.files}

    def image_key(self, key: str) -> str:
        """The key of the labels' image. A single result may be saved under another name."""
        if self._images is None or key in self._source.planes:
            return key
        return self._images.opened[key][0].key

    def stamp(self, key: str) -> str | None:
        """Text that changes when the labels or the image do, so that `--resume` can tell."""
        stamps = [each.stamp(key) for each in (self._source, self._images) if each]
        bands = self._images.settings.bands if self._images else None
        return None if None in stamps else "+".join(map(str, [*stamps, *(bands or ())]))

    def copy_name(self, key: str) -> str | None:
        """The path of the image's copy in the output folder, or None if none is written."""
        place = self._place(key)
        return None if place is None or self._is_there(key) else place + self._suffix(key)

    def plain_copies(self, key: str) -> dict[str, bytes]:
        """The image's bytes under its copy's name, if it is to be copied unchanged."""
        name = None if self._needs_picture(key) else self.copy_name(key)
        return {name: self._files[key].read_bytes()} if name else {}

    def fetch(self, key: str) -> Callable[[], ImageInput]:
        """Read what the writer needs of an image. The call that it returns can go to a worker."""
        name = (key if self._place(key) else self.image_key(key)) + self._suffix(key)
        if self._images is None:
            return partial(ImageInput, name)
        needs_picture = self._needs_picture(key)
        view = self._images.fetch(key) if needs_picture or self._writer.needs_pixels else None
        frame = frames_of(self._images).load(key)
        return partial(ImageInput, name, frame, view, needs_picture, self._is_there(key))

    def _place(self, key: str) -> str | None:
        """The path of the image's copy, less its extension."""
        writer = self._writer
        folder = writer.image_folder(key) if isinstance(writer, FolderWriter) else None
        return None if folder is None or self._images is None else folder + key

    def _is_there(self, key: str) -> bool:
        """Whether the user's own image already lies where its copy would go."""
        if not ((file := self._files.get(key)) and self._folder):
            return False
        name = f"{self._place(key)}{file.suffix}"
        return name not in self._ours and (self._folder / name).resolve() == file.resolve()

    def _needs_picture(self, key: str) -> bool:
        """Whether the copy must be an 8-bit PNG, since the file itself would not serve the tool."""
        if self._images is None or self._place(key) is None:
            return False
        image, plane = self._images.opened[key]
        if plane or self._images.settings.bands or key not in self._files:
            return True
        if not self._writer.needs_plain_pictures:
            return False
        try:
            with Image.open(self._files[key], formats=("JPEG", "PNG", "BMP")) as picture:
                return picture.mode not in _PLAIN_MODES or image.dtype != np.uint8
        except OSError:
            return True

    def _suffix(self, key: str) -> str:
        if key in self._source.planes or (self._needs_picture(key) and not self._is_there(key)):
            return ".png"
        return self._files[key].suffix if key in self._files else ".jpg"
