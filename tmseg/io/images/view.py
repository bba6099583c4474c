"""An image's values to what the methods see: float RGB in [0, 1], no longer than a given side."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.raster import spread_windows, windows
from tmseg.core.records import Record
from tmseg.core.settings.images import MAX_PIXELS, BandView, ImageSettings, ValueRange
from tmseg.io.images.bands import check_view
from tmseg.io.images.exposure import as_8_bit, exposure
from tmseg.io.images.image import Image
from tmseg.io.images.pixels import Pixels

# The exposure of a stack or a large image is measured on at most so many planes or windows.
_MOST_PARTS, _PART_SIDE, _SAMPLED_PIXELS = 64, 512, 64 << 20
_OVERVIEW_SIDE = 2048
# Unclipped values lie at most this far beyond black and white, so that their sums stay finite.
_FAR_BEYOND = 1e6


def working_size(size: tuple[int, int], max_side: int) -> tuple[int, int]:
    """The size, shrunk so that no side is over `max_side`. 0 leaves it as it is."""
    if not max_side or max(size) <= max_side:
        return size
    scale = max_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def seen_pixels(image: Image, settings: ImageSettings, window: Any = None) -> Pixels:
    """The bands that a method sees. With no fitted view: the first three, as they are shown."""
    bands = image.chosen(settings.bands)
    check_view(image, settings)
    samples, scale, opacity = pixels = image.read(window, bands if settings.view else bands[:3])
    if settings.view and (image.lookup_table or settings.view.ranges):
        return pixels
    if image.palette is not None and not settings.bands:
        return Pixels(image.palette[samples[..., 0]], 255, opacity)
    if image.inverted:
        samples = ~samples if samples.dtype.kind == "i" else samples.dtype.type(scale) - samples
    return Pixels(samples, scale, opacity)


def sampled_parts(image: Image, settings: ImageSettings) -> Iterator[Pixels]:
    """Parts that stand for the whole: the image itself, some planes, or some windows."""
    planes, pixels = image.planes(), math.prod(image.size)
    # A fitted view must serve for any size, in little memory.
    most = _MOST_PARTS * _PART_SIDE**2 if settings.view or len(planes) > 1 else MAX_PIXELS
    by_window = pixels > most or image.is_large
    count = min(len(planes), _MOST_PARTS, max(4, _SAMPLED_PIXELS // pixels))
    for number in np.linspace(0, len(planes) - 1, count).round().astype(int):
        squares = spread_windows(image.size, _PART_SIDE) if by_window else [None]
        parts = (seen_pixels(planes[number], settings, window) for window in squares)
        yield from islice((part for part in parts if not part.is_empty), _MOST_PARTS // count)


def whole_exposure(image: Image, settings: ImageSettings) -> ValueRange:
    """One exposure for every plane and window of an image."""
    needed = image.dtype != np.uint8 and not (settings.view and settings.view.ranges)
    parts = list(sampled_parts(image, settings)) if needed else []
    return _exposure(parts, settings) if parts else ValueRange(0, image.scale, image.scale)


def _exposure(parts: list[Pixels], settings: ImageSettings) -> ValueRange:
    return exposure(parts, settings.value_range, bool(settings.view and settings.view.fixed))


def image_record(image: Image, settings: ImageSettings) -> Record:
    """The working copy of a plane, or of a crop of one."""
    pixels, work = seen_pixels(image, settings), working_size(image.size, settings.max_side)
    with_full = settings.full and work != image.size
    beyond = _FAR_BEYOND if settings.unclipped and not with_full else 0
    if settings.view and settings.unexposed:
        arrays = {"bands": unexposed_bands(pixels, settings.view)}
    elif settings.view and settings.view.ranges:
        arrays = _mixed(pixels, settings.view, work, with_full, beyond)
    else:
        part_of_more = image.exposure is not None and pixels.samples.dtype != np.uint8
        if not part_of_more and (shallow := as_8_bit(pixels)):
            pixels, shown = shallow, ValueRange(0, 255, 255)
        else:
            shown = image.exposure() if image.exposure else _exposure([pixels], settings)
        arrays = _picture(pixels, shown, work, with_full, beyond)
    if pixels.opacity is not None and not pixels.opacity.all():
        arrays["transparent"] = pixels.opacity == 0
    notes = {
        "flat": _is_flat(pixels.samples),
        "plane": image.plane and image.plane.to_json(),
        "calibration": image.calibration.to_json(),
        "orientation": image.orientation if image.orientation != 1 else None,
    }
    notes = {name: value for name, value in notes.items() if value}
    return Record(image.key, Kind.IMAGES, Geometry(image.size, work), arrays, notes)


def unexposed_bands(pixels: Pixels, view: BandView) -> np.ndarray:
    """The samples as float32, in the view's channels. A picture's last band fills up to three."""
    bands = np.minimum(np.arange(view.channels), pixels.samples.shape[2] - 1)
    return np.nan_to_num(pixels.samples.take(bands, axis=2).astype(np.float32), copy=False)


def overview(image: Image, settings: ImageSettings) -> np.ndarray:
    """The (h, w, 3) working copy of a plane of any size. A large one is shrunk window by window."""
    if not image.is_large:
        return image_record(image, replace(settings, full=False)).arrays["image"]
    work = working_size(image.size, settings.max_side or _OVERVIEW_SIDE)
    shrunk, at_full_size = np.empty((*work, 3), np.float32), replace(settings, max_side=0)
    for cells in windows(work, max(1, _OVERVIEW_SIDE * max(work) // max(image.size))):
        rows, columns = (
            slice(span.start * whole // part, span.stop * whole // part)
            for span, whole, part in zip(cells, image.size, work)
        )
        seen = image_record(image.crop((rows, columns)), at_full_size).arrays["image"]
        shrunk[cells] = _shrunk(seen, shrunk[cells].shape[:2])
    return shrunk


def _is_flat(samples: np.ndarray) -> bool:
    return bool((samples[0] == samples[0, 0]).all() and (samples == samples[0]).all())


def _picture(
    pixels: Pixels, shown: ValueRange, work: tuple[int, int], with_full: bool, beyond: float = 0
) -> dict[str, np.ndarray]:
    """From one band (grey), two (red, and green with blue) or three."""
    arrays = {"image": np.empty((*work, 3), np.float32)}
    if with_full:
        arrays["full"] = np.empty((*pixels.samples.shape[:2], 3), np.uint8)
    bands = pixels.samples.shape[2]
    as_stored = pixels.samples.dtype == np.uint8 and shown[:2] == (0, 255)
    if is_copied := with_full and as_stored and bands == 3 and pixels.opacity is None:
        arrays["full"][:] = pixels.samples
    # One band at a time keeps a large photograph's memory low.
    for band in range(bands):
        channels = slice(band, 3 if band == bands - 1 else band + 1)
        plane = _on_white(_exposed(pixels.samples[..., band], *shown[:2], beyond), pixels.opacity)
        arrays["image"][..., channels] = _shrunk(plane, work)[..., None]
        if with_full and not is_copied:
            arrays["full"][..., channels] = np.rint(np.multiply(plane, 255, out=plane))[..., None]
    return arrays


def _mixed(
    pixels: Pixels, view: BandView, work: tuple[int, int], with_full: bool, beyond: float = 0
) -> dict[str, np.ndarray]:
    """Every band in its own range, and their mix into three."""
    mix = np.array(view.mix, np.float32)
    bands = np.empty((*work, view.bands), np.float32)
    colours = np.full((3, *pixels.samples.shape[:2]), mix[:, -1, None, None])
    for band, (low, high) in enumerate(view.ranges or ()):
        plane = _exposed(pixels.samples[..., band], low, high, beyond)
        for colour, weight in zip(colours, mix[:, band]):
            colour += weight * plane
        bands[..., band] = _shrunk(_on_white(plane, pixels.opacity), work)
    seen = Pixels(np.moveaxis(colours, 0, 2), 1, pixels.opacity)
    return _picture(seen, ValueRange(0, 1, 1), work, with_full) | {"bands": bands}


def _exposed(band: np.ndarray, low: float, high: float, beyond: float) -> np.ndarray:
    """One band with `low` at 0 and `high` at 1, clipped at `beyond` outside those."""
    if band.dtype == np.uint8 and (low, high) == (0, 255):
        return np.divide(band, 255, dtype=np.float32)
    with np.errstate(all="ignore"):
        plane = np.subtract(band, low, dtype=np.result_type(band, np.float32))
        plane /= high - low
    return np.nan_to_num(plane, copy=False).clip(-beyond, 1 + beyond).astype(np.float32, copy=False)


def _on_white(plane: np.ndarray, opacity: np.ndarray | None) -> np.ndarray:
    if opacity is not None:
        plane += (1 - plane) * np.divide(255 - opacity, 255, dtype=np.float32)
    return plane


def _shrunk(plane: np.ndarray, work: tuple[int, ...]) -> np.ndarray:
    if plane.shape[:2] == work:
        return plane
    import cv2

    # Rounding undoes the resampler's noise, so that a flat area stays exactly flat.
    return np.rint(cv2.resize(plane, work[::-1], interpolation=cv2.INTER_AREA) * 4080) / 4080
