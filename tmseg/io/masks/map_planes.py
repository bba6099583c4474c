"""One flat map in a file or an array, which may be a plane of a stack or too large for memory."""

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
from tmseg.io.masks.stored_map import StoredMap, load_npy, stored_map, stored_tiff
from tmseg.io.output.png_mark import mark_of_file

_COUNTED_SIDE = 2048


class NamedArray(NamedTuple):
    """An array or a Pillow image that stands in for a file."""

    name: str
    array: Any


MapFile = Path | NamedArray


@dataclass(frozen=True)
class MapPlane:
    name: str
    content: Any  # A path or its bytes, an array, a Pillow image, or a TIFF's `Image`.
    path: Path | None = None
    plane: Plane | None = None

    @property
    def tiff(self) -> Image | None:
        return self.content if isinstance(self.content, Image) else None

    @property
    def is_large(self) -> bool:
        return bool(self.tiff and self.tiff.is_large)

    @property
    def calibration(self) -> Calibration:
        return self.tiff.calibration if self.tiff else Calibration()

    @property
    def mark(self) -> dict[str, Any]:
        """What tmseg wrote in the file about it."""
        return self.tiff.mark if self.tiff else mark_of_file(self.path) if self.path else {}

    def windows(self) -> list[Window | None]:
        return list(windows(self.content.size, _COUNTED_SIDE)) if self.is_large else [None]

    def fetched(self) -> "MapPlane":
        """With the I/O done, so that a worker without the file can read it."""
        if self.tiff:
            with reading(self.name):
                return replace(self, content=self.tiff.portable())
        if not isinstance(self.content, Path):
            return self
        if self.content.exists() and not self.content.is_file():
            raise DataError(f"{self.name}: it is not an ordinary file")
        return replace(self, content=self.content.read_bytes())

    def read(self, window: Window | None = None) -> StoredMap | None:
        """None for the Berkeley formats, which say themselves what they hold."""
        if self.tiff:
            return stored_tiff(self.name, self.tiff, window)
        return stored_map(self.name, self.fetched().content)


def planes_of(
    key: str, file: MapFile, options: MapOptions, like: Plane | None = None
) -> dict[str, MapPlane]:
    """A file's maps by their keys. `like` is a plane of the stack that the file labels."""
    path = file if isinstance(file, Path) else None
    name, content = (str(file), file) if isinstance(file, Path) else file
    suffix = path.suffix.lower() if path else ""
    told = options.axes or (f"{like.axes}YX" if like else "")
    contents: list[Any] = [content]
    axes, shape = "", tuple[int, ...]()
    if path and suffix in (".tif", ".tiff"):
        image = _open_tiff(path, told.upper().replace("C", ""))
        image = replace(image, no_data=None) if options.no_void and not image.mark else image
        contents, axes, shape = image.planes(), image.axes, image.stack
    elif told and (suffix == ".npy" or isinstance(content, np.ndarray)):
        array = load_npy(name, path.read_bytes()) if path else np.asanyarray(content)
        contents, axes, shape = _array_planes(array, told)
    if like and shape != like.shape and (len(shape) > 1 or len(contents) != np.prod(like.shape)):
        raise DataError(
            f"{name}: it has {len(contents)} plane{'s' * bool(shape)}, but its image has "
            f"{' by '.join(map(str, like.shape))}; a mask of one plane is named like {like.key}.png"
        )
    if not shape:
        return {key: MapPlane(name, contents[0], path)}
    like = like or getattr(contents[0], "plane", Plane(key, axes, shape, ()))
    planes = (replace(like, stack=key, index=index) for index in np.ndindex(like.shape))
    return {
        plane.key: MapPlane(f"{name} at {plane.key.rpartition('@')[2]}", each, path, plane)
        for plane, each in zip(planes, contents)
    }


def _open_tiff(path: Path, axes: str) -> Image:
    """The axes are the images', and count only where the file's own do not make it a stack."""
    with suppress(*[BadImageError] * bool(axes)):
        image = open_image(path, as_map=True)
        if image.stack or image.stored_bands == 1 or not axes:
            return image
    return open_image(path, axes=axes, as_map=True)


def _array_planes(array: np.ndarray, axes: str) -> tuple[list[np.ndarray], str, tuple[int, ...]]:
    """The axes may be those of the images, whose channels a map does not have."""
    axes = axes.upper()
    axes = axes if len(axes) == array.ndim else axes.replace("C", "").replace("S", "")
    stacked = "".join(axis for axis in "TZ" if axis in axes)
    if len(axes) != array.ndim:
        return [array], "", ()
    array = np.moveaxis(array, [*map(axes.index, f"{stacked}YX")], range(len(stacked) + 2))
    shape = array.shape[: len(stacked)]
    return [array[index] for index in np.ndindex(shape)], stacked, shape
