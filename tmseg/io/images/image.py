"""What every reader returns: stored values, read by window, and what the file says of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import BadImageError, DataError
from tmseg.core.planes import Plane
from tmseg.core.raster import TOO_LARGE, Window, inside
from tmseg.core.records import unchanged
from tmseg.core.settings.images import MAX_PIXELS, ValueRange
from tmseg.io.images.pixels import Pixels, opacity_of, opaque_value, reading
from tmseg.io.images.storage import MAX_BYTES, InMemory, Samples, Storage

Bands = Sequence[int] | None


class Cutout(NamedTuple):
    """The part of a larger image that `--crop` leaves."""

    window: Window
    whole_size: tuple[int, int]

    @property
    def size(self) -> tuple[int, int]:
        """Its height and width."""
        rows, columns = self.window
        return rows.stop - rows.start, columns.stop - columns.start


@dataclass(frozen=True)
class Image:
    """A picture, a stack, or one plane of a stack. Nothing is decoded until it is read."""

    name: str  # For messages.
    storage: Storage = field(repr=False)
    size: tuple[int, int]
    dtype: np.dtype
    scale: float  # The largest value of the samples' type, or 1 for floats.
    stored_bands: int  # Alpha among them.
    key: str = ""
    names: tuple[str, ...] | None = None  # Of the stored bands.
    is_colour: bool = False  # Whether the first three are red, green and blue.
    # Decodes what is stored: inks, or the indices of a photograph's palette, into those three.
    convert: Callable[[np.ndarray], np.ndarray] | None = field(default=None, repr=False)
    alpha: int | None = None  # The number of the band that is transparency.
    premultiplied: bool = False
    no_data: float | None = None
    # For each stored band, from its numbers to the real values that the file says they stand for.
    # Only `values` applies them. Methods see the stored numbers, as stored models expect.
    curves: tuple[Callable[[np.ndarray], np.ndarray], ...] | None = field(default=None, repr=False)
    # A stack's axes and its length along each, and which of its planes this is.
    axes: str = ""
    stack: tuple[int, ...] = ()
    z_first: bool = False
    plane: Plane | None = None
    times: Mapping[int, float] = field(default_factory=dict, repr=False)  # Seconds, by frame.
    calibration: Calibration = field(default_factory=Calibration)
    # A TIFF's Orientation tag, which is already applied to `size` and to the pixels. ImageJ
    # ignores that tag, so its ROIs count from the rows as they are stored.
    orientation: int = 1
    # How viewers show the values. A `lookup_table` is a setting of the viewer, as in ImageJ.
    palette: np.ndarray | None = field(default=None, repr=False)
    inverted: bool = False
    lookup_table: bool = False
    lossy: bool = False
    mark: dict[str, Any] = field(default_factory=dict)  # What tmseg wrote into its own TIFF.
    other_files: tuple[Path, ...] = ()  # That hold some of its planes or bands.
    # The exposure of the whole stack or image, for a part of it. It is measured when first needed.
    exposure: Callable[[], ValueRange] | None = field(default=None, repr=False)
    # If set, `size` and every window are this part's. The calibration stays the whole's.
    cutout: Cutout | None = None

    @property
    def bands(self) -> tuple[int, ...]:
        """The numbers, from 1, of the bands that hold data."""
        return tuple(n for n in range(1, self.stored_bands + 1) if n != self.alpha)

    @property
    def band_names(self) -> tuple[str, ...] | None:
        """The names of the bands that hold data, if the file names any."""
        return self.names and tuple(self.names[band - 1] for band in self.bands)

    @property
    def is_large(self) -> bool:
        """Whether a plane can be read only by window."""
        pixels = math.prod(self.size)
        return pixels > MAX_PIXELS or pixels * self.stored_bands * self.dtype.itemsize > MAX_BYTES

    def planes(self) -> list["Image"]:
        """Each plane, under its own key. An image that is no stack is its only plane."""
        if not self.stack or self.plane:
            return [self]
        return [self.at(index) for index in np.ndindex(self.stack)]

    def at(self, index: tuple[int, ...]) -> "Image":
        """The plane at this index of the stack, with its frame's time if the file states one."""
        plane = Plane(self.key, self.axes, self.stack, index, self.z_first)
        calibration = replace(self.calibration, time=self.times.get(index[0]))
        return replace(self, key=plane.key, plane=plane, calibration=calibration, times={})

    def cut_to(self, x: int, y: int, width: int, height: int) -> "Image":
        """The image as if its file held only this rectangle, or as much of it as there is."""
        rows, columns = self.size
        if x >= columns or y >= rows:
            raise BadImageError(f"{self.name}: --crop lies outside its {columns}x{rows} pixels")
        window = slice(y, min(y + height, rows)), slice(x, min(x + width, columns))
        cutout = Cutout(window, self.size)
        return replace(self, size=cutout.size, cutout=cutout)

    def uncut(self) -> "Image":
        """The whole image again, after `cut_to`."""
        return replace(self, size=self.cutout.whole_size, cutout=None) if self.cutout else self

    def chosen(self, bands: Bands) -> tuple[int, ...]:
        """The numbers of the named bands, or else of all that hold data."""
        if bands and max(bands) > self.stored_bands:
            raise BadImageError(
                f"{self.name}: it has no band {max(bands)} for --bands, only {self.stored_bands}"
            )
        return tuple(bands or self.bands)

    def read(self, window: Window | None = None, bands: Bands = None) -> Pixels:
        """The stored values, and each pixel's opacity, which is 0 where it has NaN or no data."""
        stored, valid = self._stored(window)
        samples, opacity = self._without_alpha(stored, valid, bands)
        data = stored if self.alpha is None else np.delete(stored, self.alpha - 1, axis=2)
        missing = [self._is_no_data(data).all(axis=2)] if self.no_data is not None else []
        missing += [~np.isfinite(data).all(axis=2)] if data.dtype.kind == "f" else []
        for each in missing:
            opacity = _hidden(opacity, np.asarray(each))
        return Pixels(samples, self.scale, opacity)

    def values(self, window: Window | None = None, bands: Bands = None) -> np.ma.MaskedArray:
        """(H, W, bands) real values for measuring, masked band by band where they are missing."""
        samples, opacity = self._without_alpha(*self._stored(window), bands)
        missing = ~np.isfinite(samples)
        if self.no_data is not None:
            missing |= self._is_no_data(samples)
        if opacity is not None:
            missing |= (opacity == 0)[..., None]
        if self.curves:
            pairs = zip(self.chosen(bands), np.moveaxis(samples, 2, 0))
            with reading(self.name):
                samples = np.dstack([self.curves[n - 1](band.astype(float)) for n, band in pairs])
        return np.ma.MaskedArray(samples, missing)

    def crop(self, window: Window | None) -> "Image":
        """That window, decoded into memory. It keeps the whole image's exposure and calibration."""
        stored, valid = self._stored(window)
        return replace(
            self,
            storage=InMemory(stored, valid),
            size=(stored.shape[0], stored.shape[1]),
            convert=None,
            cutout=None,
            axes="",
            stack=(),
            exposure=self.exposure and partial(unchanged, self.exposure()),
        )

    def portable(self) -> "Image":
        """A copy for a worker, which may not see the file. A large image stays in its file."""
        if self.is_large:
            return replace(self, exposure=self.exposure and partial(unchanged, self.exposure()))
        with reading(self.name):
            storage = None if self.stack or self.uncut().is_large else self.storage.portable()
        return self.crop(None) if storage is None else replace(self, storage=storage)

    def _stored(self, window: Window | None) -> Samples:
        """A window of this plane with all its stored bands. None stands for the whole plane."""
        if self.stack and not self.plane:
            raise DataError(
                f"{self.name}: a stack of {math.prod(self.stack)} planes, not one image"
            )
        if window is not None:
            rows, columns = (slice(*span.indices(n)[:2]) for span, n in zip(window, self.size))
            window = rows, columns
        elif self.is_large:
            raise BadImageError(f"{self.name}: {TOO_LARGE}")
        if self.cutout:
            window = inside(self.cutout.window, window) if window else self.cutout.window
        index = self.plane.index if self.plane and self.stack else ()
        with reading(self.name):
            bands, valid = self.storage.read(index, window)
            return Samples(self.convert(bands) if self.convert else bands, valid)

    def _is_no_data(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype.kind != "f" or not self.no_data or math.isinf(self.no_data):
            return samples == self.no_data
        with np.errstate(all="ignore"):  # The tag is text, and may have too few digits.
            return np.abs(samples - self.no_data) <= 5e-7 * abs(self.no_data)

    def _without_alpha(
        self, stored: np.ndarray, valid: np.ndarray | None, bands: Bands
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Alpha that is asked for by its number is a band like any other."""
        chosen, opacity = self.chosen(bands), None
        in_order = chosen == tuple(range(1, len(chosen) + 1))
        samples = stored[..., slice(len(chosen)) if in_order else np.subtract(chosen, 1)]
        if self.alpha is not None and self.alpha not in chosen:
            alpha = stored[..., self.alpha - 1]
            opacity = opacity_of(alpha, self.scale)
            if self.premultiplied and opacity is not None:
                samples = _divided(samples, alpha, opaque_value(alpha, self.scale), self.scale)
        return samples, opacity if valid is None else _hidden(opacity, ~valid)


def _hidden(opacity: np.ndarray | None, missing: np.ndarray) -> np.ndarray | None:
    if not missing.any():
        return opacity
    return np.where(missing, np.uint8(0), np.uint8(255) if opacity is None else opacity)


def _divided(samples: np.ndarray, alpha: np.ndarray, opaque: float, scale: float) -> np.ndarray:
    """The colours before they were multiplied by their alpha."""
    colours = samples * (opaque / np.where(alpha > 0, alpha, opaque).astype(np.float32))[..., None]
    if samples.dtype.kind != "f":
        colours = np.rint(colours).clip(0, scale)
    return colours.astype(samples.dtype)
