"""TIFF files as microscopes, scanners and GIS tools write them."""

import logging
import math
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from tmseg.core.raster import spread_windows
from tmseg.core.settings.images import MAX_BANDS, MAX_WINDOWED_PIXELS
from tmseg.io.images.axes import Layout, unclear
from tmseg.io.images.image import Image
from tmseg.io.images.pixels import (
    TURNS,
    check_pixel_count,
    full_scale,
    is_plain_alpha,
    upright,
    upright_size,
)
from tmseg.io.images.storage import MAX_BYTES, Encoded, ImageFile, InMemory, Storage
from tmseg.io.images.tiff_metadata import (
    MARK_TAG,
    band_names,
    calibration_of,
    frame_times,
    stored_mark,
)
from tmseg.io.images.tiff_pages import JPEG, MAX_SEGMENT_BYTES, Paged, TiffPages
from tmseg.io.images.tiff_values import SIGN_SHIFT, value_curves

log = logging.getLogger(__name__)
_READABLE = (
    *(PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB),
    *(PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED),
)
# Neighbours in a ramp of colours differ by less. Those in a photograph's palette differ by more.
_RAMP_STEP = 8


def open_tiff(source: ImageFile, name: str, axes: str | None, pages_are: str) -> Image:
    """Read a TIFF's header. `pages_are` is the axis to take pages for if the file names none."""
    pages = TiffPages(source)
    _check_readable(pages)
    layout, page, dtype = _layout(pages, axes, pages_are), pages.page, pages.series.dtype
    check_pixel_count(layout.length("YX"), MAX_WINDOWED_PIXELS)
    calibration = calibration_of(pages)
    # As in GDAL, a place on the map is that of the pixels as they are stored.
    orientation = 1 if calibration.place else int(page.tags.valueof("Orientation", 1))
    size = upright_size(layout.size, orientation)
    if calibration.spacing and size != layout.size:
        calibration = replace(calibration, spacing=calibration.spacing[::-1])
    others, mark = _other_files(pages), stored_mark(page, name)
    has_few_bits = dtype.kind in "bu" and isinstance(page.bitspersample, int)
    image = Image(
        name,
        _storage(source, pages, layout, orientation, not others),
        size,
        np.dtype(np.uint8) if dtype.kind == "b" else dtype,
        float(2**page.bitspersample - 1) if has_few_bits else full_scale(dtype),
        layout.length("CS"),
        names=band_names(pages, layout),
        no_data=pages.no_data,
        calibration=calibration,
        times=frame_times(pages, mark) if "T" in layout.plane_axes else {},
        curves=value_curves(pages, layout.length("CS")),
        orientation=orientation,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        lookup_table=pages.file.is_imagej or pages.file.is_ome or bool(calibration.place),
        lossy=page.compression in JPEG,
        mark=mark,
        other_files=others,
        **layout.stack_fields(),
    )
    if image.is_large and not page.is_final and pages.segment_bytes > MAX_SEGMENT_BYTES:
        raise ValueError("its compressed strips are too long to read by window; save it in tiles")
    if pages.file.is_ome and (left := [each.name or each.kind for each in pages.smaller]):
        log.warning("%s: only its largest image is read, not %s", name, ", ".join(left))
    if pages_are == "Z" and image.curves == (Polynomial([-SIGN_SHIFT, 1]),):
        # A map's ids are the signed numbers that ImageJ shows, not the shifted ones that it stores.
        return replace(image, convert=_signed, dtype=np.dtype(np.int16), curves=None)
    return _with_colours(_with_alpha(image, page, layout), page, layout, pages_are == "Z")


def _check_readable(pages: TiffPages) -> None:
    """Refuse a file whose colours are not supported, or that is cut short or damaged."""
    page, file = pages.page, pages.file
    # The JPEG decoder turns YCbCr into RGB.
    as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in JPEG
    if not (page.photometric in _READABLE or as_rgb) or pages.series.dtype.kind not in "biuf":
        raise ValueError("its colour space or sample type is not supported; save it as RGB or grey")
    # tifffile would give the pages that are there, as if they were all.
    handle = file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    (following,) = struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts)))
    if following >= handle.size or end > page.parent.filehandle.size:
        raise ValueError("it was cut short")
    # A damaged size would otherwise ask for a vast array.
    is_vast = page.is_tiled and pages.segment_bytes > max(MAX_SEGMENT_BYTES, 2 * page.nbytes)
    if is_vast or (len(page.dataoffsets) < math.prod(page.chunked) and not page.is_final):
        raise ValueError("it is damaged: its tiles or strips do not fit its size")


def _layout(pages: TiffPages, axes: str | None, pages_are: str) -> Layout:
    """The image's axes: those that the user gave, or else those that the file states."""
    stated, shape = pages.axes, pages.shape
    if pages.file.is_imagej and "Z" not in stated:  # ImageJ takes plain pages as slices.
        stated = stated.replace("I", "Z")
    # A colour picture among stacks has as many axes as a grey stack.
    if axes and not (stated == "YXS" and axes[-1] not in "CS") and MARK_TAG not in pages.page.tags:
        for each in (shape, pages.series.get_shape(squeeze=False)):
            if len(axes) == len(each):
                return Layout.given(axes, each, stated.endswith("S"))
    unknown = [letter for letter in stated if letter not in "TZCSYX"]
    if not unknown:
        return Layout(stated, shape)
    if axes and pages_are != "Z":  # For a map, they may be the axes of its image.
        raise ValueError(f"--axes {axes} does not fit its shape, {shape}")
    # An array with its bands last is stored as one narrow page for each row.
    as_bands = pages_are == "C" and shape[0] < min(*shape[1:3], MAX_BANDS * 8)
    if stated[1:] in ("YX", "YXS") and (as_bands or pages_are == "Z"):
        return Layout(pages_are + stated[1:], shape)
    raise ValueError(unclear(shape))


def _other_files(pages: TiffPages) -> tuple[Path, ...]:
    """The other files of an OME-TIFF that hold some of this image's planes."""
    if not pages.file.is_ome or pages.series.is_truncated:
        return ()
    held: list[Any] = list(pages.series)
    if any(page is None for page in held):
        raise ValueError("some of its planes are missing; keep an OME-TIFF's files together")
    paths = {Path(page.parent.filehandle.path) for page in held if page.parent is not pages.file}
    return tuple(sorted(paths))


def _storage(
    source: ImageFile, pages: TiffPages, layout: Layout, orientation: int, stands_alone: bool
) -> Storage:
    """Pages are read by window if each is an upright plane. Any other TIFF is decoded whole."""
    page = pages.page
    own = layout.letters[-len(page.axes) :].replace("C", "S"), layout.shape[-len(page.axes) :]
    if own == (page.axes, page.shape) and page.imagedepth == 1 and orientation not in TURNS:
        return Paged(source, layout, stands_alone)
    check_pixel_count(layout.length("YX"))
    if math.prod(layout.shape) * pages.series.dtype.itemsize > MAX_BYTES:
        raise ValueError(f"its pages are not upright planes, and it is over {MAX_BYTES >> 30} GiB")
    return Encoded(source, partial(_decoded_whole, layout, orientation))


def _decoded_whole(layout: Layout, orientation: int, source: ImageFile) -> InMemory:
    pages = TiffPages(source)
    samples, valid = layout.arranged(pages.whole()), pages.valid(None)
    samples = samples.view(np.uint8) if samples.dtype == bool else samples
    valid = None if valid is None else upright(valid, orientation)
    return InMemory(upright(samples, orientation, samples.ndim - 3), valid)


def _with_alpha(image: Image, page: Any, layout: Layout) -> Image:
    """A band is transparency if the file calls it so and, unless premultiplied, it plainly is."""
    kinds = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
    marked = [i for i, kind in enumerate(page.extrasamples) if kind in kinds]
    if not marked or layout.length("S") != image.stored_bands or image.stored_bands == 1:
        return image
    band = page.samplesperpixel - len(page.extrasamples) + marked[0] + 1
    if page.extrasamples[marked[0]] == EXTRASAMPLE.ASSOCALPHA:
        return replace(image, alpha=band, premultiplied=True)
    # A copy, so that what this decodes is not kept.
    plane = replace(image, storage=replace(image.storage)).planes()[0]  # type: ignore[type-var]
    for window in spread_windows(image.size, 2048):
        if (alpha := plane.read(window, [band]).samples).any():
            return replace(image, alpha=band) if is_plain_alpha(alpha, image.scale) else image
    return image


def _with_colours(image: Image, page: Any, layout: Layout, as_map: bool) -> Image:
    """Inks, and the palette of a photograph, become RGB. Any other palette is only for display."""
    if page.photometric == PHOTOMETRIC.SEPARATED and layout.length("S") >= 4:
        return _as_rgb(image, partial(_from_inks, image.scale), 4)
    if page.photometric != PHOTOMETRIC.PALETTE:
        is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        return replace(image, is_colour=is_colour and layout.length("S") >= 3 == len(image.bands))
    # The standard asks for 16-bit colours, but some writers store 8 bits.
    table = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).astype(np.uint8).T
    if as_map:
        return replace(image, palette=table)
    steps = np.abs(np.diff(table.astype(int), axis=0)).max(axis=1)
    is_ramp = np.count_nonzero(steps > _RAMP_STEP) < 16 < np.count_nonzero(steps)
    is_data = image.lookup_table or image.mark or image.no_data is not None or len(image.bands) > 1
    if is_data or is_ramp:
        return replace(image, palette=table, lookup_table=True)
    image = _as_rgb(image, partial(_from_palette, table, image.scale), 1)
    return replace(image, dtype=table.dtype, scale=255.0)


def _as_rgb(image: Image, convert: Any, used: int) -> Image:
    """With its first `used` bands converted to three."""
    return replace(
        image,
        convert=convert,
        curves=None,
        stored_bands=image.stored_bands - used + 3,
        alpha=image.alpha and image.alpha - used + 3,
        names=None,
        is_colour=True,
    )


def _signed(samples: np.ndarray) -> np.ndarray:
    return (samples.astype(np.int32) - SIGN_SHIFT).astype(np.int16)


def _from_inks(scale: float, samples: np.ndarray) -> np.ndarray:
    light = 1 - samples[..., :4] / np.float32(scale)
    rgb = light[..., :3] * light[..., 3:] * np.float32(scale)
    rgb = (rgb if samples.dtype.kind == "f" else np.rint(rgb)).astype(samples.dtype)
    return np.dstack([rgb, samples[..., 4:]])


def _from_palette(table: np.ndarray, scale: float, samples: np.ndarray) -> np.ndarray:
    rest = np.rint(samples[..., 1:] * (255 / scale)).astype(np.uint8)
    return np.dstack([table[samples[..., 0]], rest])
