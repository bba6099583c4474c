"""An image's samples to what the methods see: float RGB in [0, 1], no longer than a given side."""

import numpy as np

from tmseg.core.errors import BadImageError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.records import Record
from tmseg.core.settings.images import ImageSettings, ValueRange
from tmseg.io.images.exposure import as_8_bit, covering, occupied_range, shown_range
from tmseg.io.images.pixels import Pixels


def working_size(size: tuple[int, int], max_side: int) -> tuple[int, int]:
    if not max_side or max(size) <= max_side:
        return size
    scale = max_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def check_bands(count: int, bands: tuple[int, ...] | None, name: str) -> None:
    if bands and max(bands) > count:
        raise BadImageError(f"{name}: it has no band {max(bands)} for --bands, only {count}")


def chosen_bands(pixels: Pixels, bands: tuple[int, ...] | None, name: str) -> Pixels:
    """The named bands, or else the first three."""
    check_bands(pixels.samples.shape[2], bands, name)
    return pixels._replace(
        samples=pixels.samples[..., np.subtract(bands, 1) if bands else slice(3)]
    )


def image_record(key: str, pixels: Pixels, settings: ImageSettings) -> Record:
    """`pixels` has one band (grey), two (red, and green with blue) or three."""
    shown = settings.value_range
    if shallow := as_8_bit(pixels):
        pixels, shown = shallow, ValueRange(0, 255, 255)
    elif shown is None or shown.scale != pixels.scale:
        shown = shown_range(filter(None, [occupied_range(pixels)])) or ValueRange(0, 1, 1)
    else:
        shown = covering(shown, pixels)
    size = pixels.samples.shape[0], pixels.samples.shape[1]
    work = working_size(size, settings.max_side)
    arrays = {"image": np.empty((*work, 3), np.float32)}
    if settings.full and work != size:
        arrays["full"] = np.empty((*size, 3), np.uint8)
    bands = pixels.samples.shape[2]
    # One plane at a time keeps a large photograph's memory low.
    for band in range(bands):
        channels = slice(band, 3 if band == bands - 1 else band + 1)
        plane = _plane(pixels.samples[..., band], shown, pixels.opacity)
        arrays["image"][..., channels] = _shrunk(plane, work)[..., None]
        if "full" in arrays:
            arrays["full"][..., channels] = np.rint(np.multiply(plane, 255, out=plane))[..., None]
    if pixels.opacity is not None and not pixels.opacity.all():
        arrays["transparent"] = pixels.opacity == 0
    flat = not np.ptp(pixels.samples.reshape(size[0], -1), axis=0).any() and not (
        np.ptp(pixels.samples[0], axis=0).any()
    )
    return Record(key, Kind.IMAGES, Geometry(size, work), arrays, {"flat": True} if flat else {})


def _plane(band: np.ndarray, shown: ValueRange, opacity: np.ndarray | None) -> np.ndarray:
    """One band in [0, 1], on white where it is transparent."""
    if band.dtype == np.uint8:
        plane = np.divide(band, 255, dtype=np.float32)
    else:
        with np.errstate(all="ignore"):
            plane = np.subtract(band, shown.low, dtype=np.result_type(band, np.float32))
            plane /= shown.high - shown.low
        plane = np.nan_to_num(plane, copy=False).clip(0, 1).astype(np.float32, copy=False)
    if opacity is not None:
        plane += (1 - plane) * np.divide(255 - opacity, 255, dtype=np.float32)
    return plane


def _shrunk(plane: np.ndarray, work: tuple[int, int]) -> np.ndarray:
    if plane.shape == work:
        return plane
    import cv2

    # Rounding undoes the resampler's noise, so that a flat area stays exactly flat.
    return np.rint(cv2.resize(plane, work[::-1], interpolation=cv2.INTER_AREA) * 4080) / 4080
