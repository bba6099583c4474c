"""What an export takes from the images: their names, sizes, places, and copies."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.calibration import Calibration
from tmseg.core.errors import DataError
from tmseg.core.records import Record, Source, required
from tmseg.io.annotations.drawing import Frame
from tmseg.io.annotations.reading import frame_in
from tmseg.io.annotations.writing import FolderWriter, Labelled, Writer, png_bytes
from tmseg.io.images.sources import Images
from tmseg.io.output.folder_contents import FolderContents
from tmseg.report.overlays import full_size

_PLAIN_MODES = ("L", "P", "RGB", "RGBA")


class ImageInput(NamedTuple):
    """What a worker gets of one image."""

    file_name: str
    frame: Frame | None = None
    view: Callable[[], Record] | None = None
    needs_picture: bool = False
    embeds_picture: bool = False

    def labelled(self, record: Record) -> Labelled:
        size, calibration = record.geometry.size, record.calibration
        frame = self.frame or Frame(size)
        if frame.size != size:
            sizes = ("x".join(map(str, each[::-1])) for each in (size, frame.size))
            raise DataError("{} is {}, but its image is {}".format(record.key, *sizes))
        objects = record.arrays.get("objects")
        rgb = full_size(required(self.view)) if self.view else None
        return Labelled(
            record.key,
            record.geometry.expand(record.arrays["labels"]),
            None if objects is None else record.geometry.expand(objects),
            record.plane,
            frame.calibration if calibration == Calibration() else calibration,
            self.file_name,
            rgb,
            png_bytes(Image.fromarray(rgb)) if rgb is not None and self.needs_picture else None,
            self.embeds_picture,
        )


class ExportedImages:
    """An image is copied as it is, or as an 8-bit PNG of its view if the tool could not open it."""

    def __init__(
        self, source: Source, images: Images | None, writer: Writer, folder: Path | None
    ) -> None:
        self._source, self._folder, self._writer = source, folder, writer
        self._images = images and images.in_full().paired_with(source)
        self._files = self._images.files if self._images else {}
        held = FolderContents(folder).results.values() if folder else ()
        self._ours = {name for result in held for name in result.files}

    def image_key(self, key: str) -> str:
        """A single result may have another name than its image."""
        if self._images is None or key in self._source.planes:
            return key
        return self._images.opened[key][0].key

    def stamp(self, key: str) -> str | None:
        """Changes when the labels or the image do."""
        stamps = [each.stamp(key) for each in (self._source, self._images) if each]
        bands = self._images.settings.bands if self._images else None
        return None if None in stamps else "+".join(map(str, [*stamps, *(bands or ())]))

    def copy_name(self, key: str) -> str | None:
        place = self._place(key)
        return None if place is None or self._is_there(key) else place + self._suffix(key)

    def plain_copies(self, key: str) -> dict[str, bytes]:
        name = None if self._needs_picture(key) else self.copy_name(key)
        return {name: self._files[key].read_bytes()} if name else {}

    def fetch(self, key: str) -> Callable[[], ImageInput]:
        name = (key if self._place(key) else self.image_key(key)) + self._suffix(key)
        if self._images is None:
            return partial(ImageInput, name)
        needs_picture = self._needs_picture(key)
        view = self._images.fetch(key) if needs_picture or self._writer.needs_pixels else None
        frame = frame_in(self._images, key)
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
