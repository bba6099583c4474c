"""The image as the page shows it."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from tmseg.io.masks.class_lists import colour_of


def as_png(rgb: np.ndarray) -> bytes:
    """A PNG of (h, w, 3) values from 0 to 1."""
    picture = Image.fromarray((rgb * 255 + 0.5).clip(0, 255).astype(np.uint8))
    picture.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def composite(bands: np.ndarray, channels: Sequence[dict[str, Any]]) -> np.ndarray:
    """The sum of the bands, each between its channel's `black` and `white`, in its `colour`."""
    black, white = (np.array([each[end] for each in channels], "f4") for end in ("black", "white"))
    colours = np.array([colour_of(int(each["colour"][1:], 16)) for each in channels], "f4") / 255
    return ((bands - black) / np.maximum(white - black, 1e-3)).clip(0, 1) @ colours.reshape(-1, 3)
