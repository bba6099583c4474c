"""TIFF files as microscopes, scanners and GIS tools write them."""

import math
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from tmseg.io.images.pixels import (
    SEVERAL_FRAMES,
    Outline,
    Pixels,
    check_pixel_count,
    full_scale,
    opacity_of,
    upright,
)

MAX_BYTES = 4 << 30
_NO_DATA_TAG = 42113
_JPEG = 6, 7, 33007, 34892
_READABLE = (
    *(PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB),
    *(PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED),
)


def _main_series(file: tifffile.TiffFile, pages_are_bands: bool) -> Any:
    """The image itself, without the smaller levels of a pyramid, its thumbnail or its mask."""
    images = [each for each in file.series if not each.keyframe.is_mask]
    if not images:
        raise ValueError("it holds no image, or was cut short")
    areas = [each.keyframe.imagelength * each.keyframe.imagewidth for each in images]
    series = images[areas.index(max(areas))]
    check_pixel_count(max(areas))
    page = series.keyframe
    frames = math.prod(n for n, axis in zip(series.shape, series.axes) if axis not in "YXSC")
    if areas.count(max(areas)) > 1 or (frames > 1 and not pages_are_bands):
        raise ValueError(f"{SEVERAL_FRAMES}, or if they are bands, choose some with --bands")
    if series.nbytes > MAX_BYTES:
        raise ValueError(f"over the limit of {MAX_BYTES >> 30} GiB unpacked")
    # The JPEG decoder turns YCbCr into RGB.
    as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
    if not (page.photometric in _READABLE or as_rgb) or series.dtype.kind not in "biuf":
        raise ValueError("its colour space or sample type is not supported; save it as RGB or grey")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts))) > file.filehandle.size:
        raise ValueError("it was cut short")
    return series


def _alpha_band(page: Any) -> int | None:
    """Only a band that the file calls alpha is transparency."""
    first_extra = page.samplesperpixel - len(page.extrasamples)
    kinds = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
    return next((first_extra + i for i, k in enumerate(page.extrasamples) if k in kinds), None)


def tiff_outline(stream: IO[bytes], pages_are_bands: bool) -> Outline:
    with tifffile.TiffFile(stream, name="image.tif") as file:
        series = _main_series(file, pages_are_bands)
        page = series.keyframe
        bands = series.size // (page.imagelength * page.imagewidth)
        if page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED):
            bands = 3
        elif _alpha_band(page) is not None:
            bands -= 1
        return Outline(bands, series.dtype not in (np.uint8, bool))


def _read_stored(stream: IO[bytes], pages_are_bands: bool) -> tuple[Pixels, np.ndarray | None, Any]:
    """The samples as stored, the 8-bit palette if they are indices, and the page's tags."""
    with tifffile.TiffFile(stream, name="image.tif") as file:
        series = _main_series(file, pages_are_bands)
        page, axes = series.keyframe, series.axes
        stored = np.moveaxis(
            series.asarray(maxworkers=1), (axes.index("Y"), axes.index("X")), (0, 1)
        )
        samples = upright(stored.reshape(*stored.shape[:2], -1), page.tags.valueof("Orientation"))
        colours, no_data = page.colormap, page.tags.valueof(_NO_DATA_TAG)
    scale, opacity = full_scale(samples.dtype), None
    if samples.dtype.kind in "bu" and isinstance(page.bitspersample, int):
        scale = float(2**page.bitspersample - 1)
    samples = samples.view(np.uint8) if samples.dtype == bool else samples
    if (band := _alpha_band(page)) is not None:
        opacity, samples = opacity_of(samples[..., band], scale), np.delete(samples, band, axis=2)
    missing = _missing(samples, no_data)
    if missing is not None and missing.any():
        opacity = np.where(missing, np.uint8(0), np.uint8(255) if opacity is None else opacity)
    table = None
    if page.photometric == PHOTOMETRIC.PALETTE:
        # The standard asks for 16-bit colours, but some writers store 8 bits.
        table = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8).T
    return Pixels(samples, scale, opacity), table, page


def read_tiff_map(stream: IO[bytes]) -> tuple[Pixels, np.ndarray | None, bool]:
    """A mask's stored values, even if 0 is shown white; its palette; and whether it is lossy."""
    pixels, table, page = _read_stored(stream, False)
    return pixels, table, page.compression in _JPEG


def read_tiff(stream: IO[bytes], pages_are_bands: bool = False) -> Pixels:
    (samples, scale, opacity), table, page = _read_stored(stream, pages_are_bands)
    if table is not None:
        return Pixels(table[samples[..., 0]], 255, opacity)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        light = 1 - samples[..., :4] / np.float32(scale)
        rgb = light[..., :3] * light[..., 3:] * np.float32(scale)
        samples = (rgb if samples.dtype.kind == "f" else np.rint(rgb)).astype(samples.dtype)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        samples = ~samples if samples.dtype.kind == "i" else samples.dtype.type(scale) - samples
    return Pixels(samples, scale, opacity)


def _missing(samples: np.ndarray, no_data: str | None) -> np.ndarray | None:
    """Pixels with no measurement: NaN, or GDAL's no-data value in every band."""
    missing = None if no_data is None else (samples == float(no_data)).all(axis=2)
    if samples.dtype.kind != "f":
        return missing
    not_finite = ~np.isfinite(samples).all(axis=2)
    return not_finite if missing is None else missing | not_finite
