"""Arrays from Python, read as the files that would hold them."""

import numpy as np

from tmseg.core.settings.images import MAX_BANDS
from tmseg.io.images.axes import Layout, unclear
from tmseg.io.images.image import Image
from tmseg.io.images.pixels import check_pixel_count, full_scale, is_plain_alpha
from tmseg.io.images.storage import InMemory


def array_image(array: np.ndarray, name: str, axes: str | None, bands_named: bool) -> Image:
    """Without `axes`, an array is (H, W) or (H, W, bands). What it masks is missing."""
    if array.dtype.kind not in "biuf" or array.ndim < 2 or not array.size:
        raise ValueError(
            "an image must be numbers of shape (H, W) or (H, W, bands), "
            f"not {array.dtype} of shape {array.shape}"
        )
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    array = np.asarray(array * np.uint8(255) if array.dtype == bool else array)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    layout = Layout.given(_letters(array.shape, axes, bands_named), array.shape)
    check_pixel_count(layout.length("YX"))
    samples, scale = layout.arranged(array), full_scale(array.dtype)
    bands = samples.shape[-1]
    is_colour = layout.length("S") == bands and (
        bands == 3 or (bands == 4 and is_plain_alpha(samples[..., 3], scale))
    )
    return Image(
        *(name, InMemory(samples), layout.size, array.dtype, scale, bands),
        is_colour=is_colour,
        alpha=4 if is_colour and bands == 4 else None,
        **layout.stack_fields(),
    )


def _letters(shape: tuple[int, ...], axes: str | None, bands_named: bool) -> str:
    if axes and len(axes) != len(shape):
        raise ValueError(f"--axes {axes} does not fit its shape, {shape}")
    if axes or len(shape) == 2:
        return axes or "YX"
    # Planes or bands may as well come first, unless the last axis is plainly the short one.
    shortest = shape[-1] < min(shape[:-1]) and (shape[-1] <= MAX_BANDS or bands_named)
    if len(shape) > 3 or not (shape[-1] <= 4 or shortest):
        raise ValueError(unclear(shape))
    return "YXS"
