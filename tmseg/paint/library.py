"""The images to draw on. Only their names are listed at the start; files are opened on demand."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images, given_images
from tmseg.io.images.view import image_record
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.stages.reading import with_fitted_view
from tmseg.stages.run import Run
from tmseg.supervised.scale import resized

_BLOCK = 512  # Pixels are kept in squares of this side, after they are shrunk.
_READ_SIDE = 2048
_SAMPLED_PLANES = 5
_ALL = slice(None)


class UnknownImageError(DataError):
    """A key that is not among the listed images."""


class Library:
    """A key names a file, or one plane of a stack. A stack's own key stands for its first plane."""

    def __init__(self, find: Callable[[], dict[str, Path]], settings: ImageSettings) -> None:
        self.files, self._find, self.settings = find(), find, settings
        self.problems: dict[str, str] = {}  # By key, why an image or its mask cannot be used.
        self._opened, self._sizes, self._blocks = Recent(3), Recent(1000), Recent(48)
        self.reading = threading.Lock()  # An open file serves one thread at a time.

    def keys(self) -> list[str]:
        """The keys of the files that are in the folders now."""
        self.files = self._find()
        return list(self.files)

    @contextmanager
    def noting_problems(self, key: str) -> Iterator[None]:
        """End the block if the image cannot be used, and keep the reason for the page to show.

        Work on all images uses this, so that one bad file does not stop the rest.
        """
        try:
            yield
        except DataError as error:
            self.problems[key] = error.message

    def file_key(self, key: str) -> str | None:
        """The key of the file that holds an image or a plane, or None if there is no such file."""
        return next((each for each in (key, key.rpartition("@")[0]) if each in self.files), None)

    def source(self, key: str) -> Images:
        """The planes of the key's file, all with one exposure."""
        return self._opened.get(self.file_key(key), partial(self._open, key))

    def image(self, key: str) -> Image:
        """The header of an image or a plane."""
        source = self.source(key)
        if key not in source.opened and key not in self.files:
            raise UnknownImageError("There is no such plane.")
        return source.image(key if key in source.opened else source.keys[0])

    def size(self, key: str) -> tuple[int, int]:
        """The image's height and width."""
        return self._sizes.get(key, lambda: self.image(key).size)

    def bands(self, key: str, region: Region, chosen: list[int] | slice = _ALL) -> np.ndarray:
        """A region as (h, w, bands) float32, from about 0 to 1. `chosen` counts from 0."""
        return self._pixels(key, region)[..., :-1][..., chosen].astype(np.float32)

    def no_data(self, key: str, region: Region) -> np.ndarray:
        """Which pixels of a region are transparent or hold no data."""
        return self._pixels(key, region)[..., -1] > 0.5

    def _pixels(self, key: str, region: Region) -> np.ndarray:
        """The bands as float16, and after them the share of each pixel that has no data."""
        image, settings = self.image(key), self.source(key).settings

        def read(part: Region) -> np.ndarray:
            with self.reading:
                crop = image.crop(part.window)
            arrays = image_record(crop, replace(settings, max_side=max(part.shape))).arrays
            missing = arrays.get("transparent", np.zeros(part.shape))[..., None].astype(np.float32)
            layers = arrays.get("bands", arrays["image"]), missing
            return np.dstack([resized(each, part.shape) for each in layers]).astype(np.float16)

        def block(square: Region) -> np.ndarray:
            side = min(_READ_SIDE, _BLOCK * square.step)
            made = partial(square.joined, side, image.size, read)
            return self._blocks.get((key, square), made)

        return region.joined(_BLOCK * region.step, image.size, block)

    def thumbnail(self, key: str, side: int) -> np.ndarray:
        """A small picture of the first plane's middle. It bypasses the caches, to spare them."""
        source = self._headers(key)
        image = source.image(source.keys[0])
        rows, columns = (
            slice(max(0, n // 2 - _READ_SIDE), n // 2 + _READ_SIDE) for n in image.size
        )
        crop = replace(image, exposure=None).crop((rows, columns))
        return image_record(crop, replace(self.settings, max_side=side)).arrays["image"]

    def _headers(self, key: str) -> Images:
        if (file := self.file_key(key)) is None:
            raise UnknownImageError("There is no such image.")
        return given_images({file: self.files[file]}, self.settings)

    def _open(self, key: str) -> Images:
        source = self._headers(key)
        sample = replace(source, keys=source.keys[:: -(-len(source.keys) // _SAMPLED_PLANES)])
        return source.read_with(with_fitted_view(sample, Run()).settings)
