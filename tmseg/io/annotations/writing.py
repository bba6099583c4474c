"""What the writers share."""

import io
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.header import ClassList
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations.reading import BACKGROUND
from tmseg.io.masks.class_lists import canonical

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """One image's labels at full size, and the image if the user named it."""

    key: str
    labels: np.ndarray
    suffix: str = ""  # Of the image's file.
    rgb: np.ndarray | None = None  # uint8; at full size for a writer that `needs_pixels`.


@dataclass(frozen=True)
class Contents:
    """What a set of labels holds. Every class has a name and a colour."""

    classes: ClassList
    has_void: bool

    @property
    def foreground(self) -> ClassList:
        return tuple(each for each in self.classes if canonical(each.name) != BACKGROUND)

    @property
    def background(self) -> set[int]:
        return {each.id for each in self.classes if canonical(each.name) == BACKGROUND}


class FolderWriter(ABC):
    """A format with some files for each image, and some for all of them."""

    needs_images = False
    needs_pixels = False
    image_folder: str | None = None  # Where copies of the images go, with a closing slash.

    def __init__(self, contents: Contents, settings: ExportSettings) -> None:
        self.contents, self.settings = contents, settings

    @abstractmethod
    def names(self, key: str) -> list[str]:
        """The files that `image_files` may give, so that they can be checked before the work."""

    @abstractmethod
    def image_files(self, image: Labelled) -> dict[str, bytes]:
        """Runs on a worker."""

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        return {}


def listable(name: str, forbidden: str = "") -> str:
    """A name that a class list of one name a line can hold."""
    plain = re.sub(rf"^#|[\x00-\x1f\x85\u2028\u2029{forbidden}]", "_", name)
    if plain != name:
        log.warning("this format's class list cannot hold %r, so it has %r", name, plain)
    return plain


def text_lines(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def png_bytes(picture: Image.Image) -> bytes:
    picture.save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()
