"""A folder for each class, with each image's part of that class on a transparent ground."""

import re
from collections import Counter

import numpy as np
from PIL import Image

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
        for label, name in zip(self.folders, self.names(image.key)):
            inside = image.labels == label
            pixels = inside * np.uint8(255)
            if image.rgb is not None:
                if not (self.settings.keep or inside.any()):
                    continue
                # What is cut away is blanked, so that passing the file on does not reveal it.
                pixels = np.dstack([image.rgb * inside[..., None], pixels])
            files[name] = png_bytes(Image.fromarray(pixels))
        return files
