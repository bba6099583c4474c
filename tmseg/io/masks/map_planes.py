"""One flat map in a file or an array, which may be a plane of a stack or too large for memory."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import BadImageError, DataError
from tmseg.core.planes import Plane
from tmseg.core.raster import Window, windows
from tmseg.io.images.image import Image
from tmseg.io.images.opening import open_image
from tmseg.io.images.pixels import reading
from tmseg.io.masks.options import MapOptions
from tmseg.io.masks.stored_map import StoredMap, load_npy, stored_image, stored_map
from tmseg.io.output.map_codes import mark_of_plane, with_background
from tmseg.io.output.marks import mark_in

_COUNTED_SIDE = 2048


class NamedArray(NamedTuple):
    """An array or a Pillow image that stands in for a file."""

    name: str
    array: Any


MapFile = Path | NamedArray


@dataclass(frozen=True)
class MapPlane:
    """A map that has been found, but not yet decoded."""

    name: str
    content: Any  # A path or its bytes, an array, a Pillow image, or an `Image`.
    path: Path | None = None
    plane: Plane | None = None

    @property
    def image(self) -> Image | None:
        return self.content if isinstance(self.content, Image) else None

    @property
    def is_large(self) -> bool:
        return bool(self.image and self.image.is_large)

    @property
    def pixels(self) -> int:
        """How many a TIFF has. Other files always fit in memory, and give 0."""
        return math.prod(self.image.size) if self.image else 0

    @property
    def calibration(self) -> Calibration:
        return self.image.calibration if self.image else Calibration()

    @property
    def mark(self) -> dict[str, Any]:
        """What tmseg wrote in the file about it."""
        return self.image.mark if self.image else mark_in(self.path) if self.path else {}

    def windows(self) -> list[Window | None]:
        return list(windows(self.content.size, _COUNTED_SIDE)) if self.is_large else [None]

    def fetched(self) -> "MapPlane":
        """A copy that holds its content, so that a worker without the file can read it."""
        if self.image:
            with reading(self.name):
                return replace(self, content=self.image.portable())
        if not isinstance(self.content, Path):
            return self
        if self.content.exists() and not self.content.is_file():
            raise DataError(f"{self.name}: it is not an ordinary file")
        return replace(self, content=self.content.read_bytes())

    def read(self, window: Window | None = None) -> StoredMap | None:
        """Decode the map, or a window of it. None for the Berkeley formats, which are not maps."""
        if self.image:
            return stored_image(self.name, self.image, window)
        return stored_map(self.name, self.fetched().content)


def planes_of(
    key: str, file: MapFile, options: MapOptions, like: Plane | None = None
) -> dict[str, MapPlane]:
    """A file's maps by their keys. `like` is a plane of the stack that the file labels."""
    path = file if isinstance(file, Path) else None
    name, content = (str(file), file) if isinstance(file, Path) else file
    suffix = path.suffix.lower() if path else ""
    # The axes are the images', whose channels a map does not have.
    axes = (options.axes or (f"{like.axes}YX" if like else "")).upper().replace("C", "")
    if path and suffix in (".tif", ".tiff"):
        content = _open_tiff(path, axes)
        if options.no_void and not content.mark:
            content = replace(content, no_data=None)
    elif path and suffix == ".npy" and axes:
        content = load_npy(name, path.read_bytes())
    if isinstance(content, np.ndarray) and content.ndim == len(axes) > 2:
        content = open_image(content, name, axes)
    shape = content.stack if isinstance(content, Image) else ()
    contents: list[Any] = content.planes() if isinstance(content, Image) else [content]
    if like and shape != like.shape and (len(shape) > 1 or len(contents) != np.prod(like.shape)):
        raise DataError(
            f"{name}: it has {len(contents)} plane{'s' * bool(shape)}, but its image has "
            f"{' by '.join(map(str, like.shape))}; a mask of one plane is named like {like.key}.png"
        )
    if isinstance(content, Image):
        mark = with_background(content.mark)
        contents = [replace(each, mark=mark_of_plane(mark, n)) for n, each in enumerate(contents)]
    if not shape:
        return {key: MapPlane(name, contents[0], path)}
    model: Any = like or contents[0].plane
    planes = (replace(model, stack=key, index=index) for index in np.ndindex(model.shape))
    return {
        plane.key: MapPlane(f"{name} at {plane.key.rpartition('@')[2]}", each, path, plane)
        for plane, each in zip(planes, contents)
    }


def _open_tiff(path: Path, axes: str) -> Image:
    """Open a TIFF of labels. `axes` apply only if its own do not make it a stack."""
    with suppress(*[BadImageError] * bool(axes)):
        image = open_image(path, as_map=True)
        if image.stack or image.stored_bands == 1 or not axes:
            return image
    return open_image(path, axes=axes, as_map=True)
