"""What the writers share."""

import io
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.calibration import Calibration
from tmseg.core.header import ClassList
from tmseg.core.planes import Plane
from tmseg.core.records import VOID
from tmseg.core.settings.exporting import ExportSettings

if TYPE_CHECKING:
    from tmseg.maps.regions import Regions

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """One image's or plane's labels at full size, and what is known of the image."""

    key: str
    labels: np.ndarray  # A Raster, like `objects`, if it is too large for memory.
    objects: np.ndarray | None
    plane: Plane | None
    calibration: Calibration
    file_name: str  # Of the image, or of its copy in the export.
    rgb: np.ndarray | None = None  # uint8, for a writer that `needs_pixels`.
    picture: bytes | None = None  # A PNG of it, where the tool could not open the image.
    embeds_picture: bool = False  # Whether it cannot lie beside the image, in the user's folder.
    confidences: Mapping[int, float] = {}  # By object number.
    orientation: int = 1  # The tag of the image's TIFF, by which the labels are already turned.


@dataclass(frozen=True)
class Contents:
    """What a set of labels holds. Every class has a name and a colour."""

    classes: ClassList
    kept: ClassList  # Those that get shapes: all but the background, unless the user chose.
    has_void: bool
    has_objects: bool
    stacks: Mapping[str, Sequence[str]]  # The keys in each stack, or a flat image's own.
    seed: int


class Writer:
    needs_images = False
    needs_pixels = False
    needs_plain_pictures = False  # Whether its tool opens only ordinary 8-bit pictures.
    holds_void = False

    def __init__(self, contents: Contents, settings: ExportSettings) -> None:
        self.contents, self.settings = contents, settings

    @property
    def left_out(self) -> set[int]:
        return {VOID, *(each.id for each in set(self.contents.classes) - set(self.contents.kept))}

    def regions(self, image: Labelled) -> tuple["Regions", np.ndarray]:
        """The objects and pieces, and the indices of those to write: objects by their numbers."""
        from tmseg.maps.regions import find_regions

        regions = find_regions(image.labels, image.objects, self.left_out)
        order = np.argsort(regions.objects, kind="stable")
        return regions, order[regions.pixels[order] >= (self.settings.min_area or 1)]


class FileWriter(Writer, ABC):
    """A format with one file for each image or stack, or one for all. Labels may be any size."""

    suffixes: tuple[str, ...]
    name_in_folder: str | None = None  # Of the one file for all the images.

    @abstractmethod
    def part(self, image: Labelled) -> Any:
        """Runs on a worker."""

    @abstractmethod
    def write(self, parts: Iterable[Any], file: IO[bytes]) -> None: ...

    def outlines(self, image: Labelled) -> Iterator[tuple[list[int], list[int], np.ndarray]]:
        """Some regions at a time: their labels, their numbers as objects or 0, and geometries."""
        import shapely

        from tmseg.maps.outlines import outlines

        regions, order = self.regions(image)
        for indices, exact in outlines(regions, order):
            tolerance = self.settings.tolerance
            geometries = shapely.simplify(exact, tolerance) if tolerance else exact
            yield regions.labels[indices].tolist(), regions.objects[indices].tolist(), geometries


class FolderWriter(Writer, ABC):
    """A format with some files for each image or plane, and some for all of them."""

    @abstractmethod
    def names(self, key: str) -> list[str]:
        """The files that `image_files` may give, so that they can be checked before the work."""

    @abstractmethod
    def image_files(self, image: Labelled) -> dict[str, bytes]:
        """Runs on a worker."""

    def common_files(self, keys: Sequence[str]) -> dict[str, bytes]:
        return {}

    def image_folder(self, key: str) -> str | None:
        """Where a copy of the image goes, with a closing slash."""
        return None

    def polygons(self, image: Labelled, layered: bool) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each piece's label, its object's number or 0, and its vertices."""
        from tmseg.maps.polygons import polygons

        tolerance = 1 if self.settings.tolerance is None else self.settings.tolerance
        min_area = self.settings.least_polygon(self.contents.has_objects)
        uncovered = self.left_out - {VOID} if self.holds_void else self.left_out
        return polygons(image.labels, uncovered, tolerance, min_area, layered, image.objects)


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
