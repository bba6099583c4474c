"""A folder for each class, with each image's part of that class on a transparent ground."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from PIL import Image

from tmseg.core.raster import Window
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations.writing import Contents, FolderWriter, Labelled, png_bytes

_LONGEST_NAME = 50  # Four bytes a letter still fit in a file name.


class Writer(FolderWriter):
    """RGBA pictures, or with `plain`, masks of 0 and 255."""

    holds_void = True

    def __init__(self, contents: Contents, settings: ExportSettings) -> None:
        super().__init__(contents, settings)
        self.needs_images = self.needs_pixels = not settings.plain
        names = {
            each.id: re.sub(r"[^\w\- ]", "_", each.name)[:_LONGEST_NAME].strip()
            for each in contents.classes
        }
        # Some file systems ignore case. No plain name has a bracket, so these are unique.
        uses = Counter(name.casefold() for name in names.values())
        self.folders = {
            id_: names[id_] if uses[names[id_].casefold()] == 1 else f"{names[id_]} ({id_})"
            for id_ in ([each.id for each in contents.kept] if settings.keep else names)
        }

    def names(self, key: str) -> list[str]:
        return [f"{folder}/{key}.png" for folder in self.folders.values()]

    def image_files(self, image: Labelled) -> dict[str, bytes]:
        files = {}
        parts = self._classes(image) if self.settings.per_class else self._regions(image)
        for name, box, inside in parts:
            pixels = inside * np.uint8(255)
            if image.rgb is not None:
                # What is cut away is blanked, so that passing the file on does not reveal it.
                pixels = np.dstack([image.rgb[box] * inside[..., None], pixels])
            files[name] = png_bytes(Image.fromarray(pixels))
        return files

    def _classes(self, image: Labelled) -> Iterator[tuple[str, Window, np.ndarray]]:
        for label, name in zip(self.folders, self.names(image.key)):
            inside = image.labels == label
            if self.settings.plain or self.settings.keep or inside.any():
                yield name, np.s_[:, :], inside

    def _regions(self, image: Labelled) -> Iterator[tuple[str, Window, np.ndarray]]:
        regions, order = self.regions(image)
        numbered = regions[:, :]
        for index in order:
            top, left, bottom, right = regions.boxes[index]
            box, folder = np.s_[top:bottom, left:right], self.folders[regions.labels[index]]
            number = regions.objects[index] or f"p{index + 1}"
            yield f"{folder}/{image.key}-{number}.png", box, numbered[box] == index + 1
