"""Text on pictures: the regions' numbers and the scale bar."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tmseg.core.units import METRES
from tmseg.maps.skeletons import depths

_SYMBOLS = {"um": "\u00b5m", "angstrom": "\u00c5"}
_BAR_UNITS = "nm", "um", "mm", "m", "km"


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, without importing it. Pillow's own has no Greek or Cyrillic letters."""
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def symbol(unit: str) -> str:
    return _SYMBOLS.get(unit, unit)


def write_numbers(picture: Image.Image, regions: np.ndarray, numbers: np.ndarray) -> None:
    """Write each region's number where it is thickest; its centroid may lie outside it.

    `regions` has region i as i + 1. One whose number is 0 gets none.
    """
    depth = depths(regions)
    deepest = np.zeros(len(numbers) + 1, np.float32)
    np.maximum.at(deepest, regions.ravel(), depth.ravel())
    deepest[np.r_[True, numbers == 0]] = 0
    ridge = np.flatnonzero(depth == deepest[regions])
    ridge = ridge[np.argsort(regions.ravel()[ridge], kind="stable")]
    present, first, counts = np.unique(regions.ravel()[ridge], True, return_counts=True)
    if not len(present):
        return
    size = int(np.clip(np.median(deepest[present]), 9, 9 + max(picture.size) / 100))
    draw = ImageDraw.Draw(picture)
    for region, y, x in zip(present, *np.divmod(ridge[first + counts // 2], picture.width)):
        text = str(numbers[region - 1])
        half = np.array([font(size).getlength(text), size]) / 2 + 1
        place = np.clip((x, y), half, picture.size - half).round().tolist()
        draw.text(place, text, "white", font(size), "mm", stroke_width=1, stroke_fill="black")


def draw_scale_bar(picture: Image.Image, width: float, unit: str) -> None:
    """A round length of up to a quarter of the picture's `width`, at the bottom right."""
    power = 10 ** np.floor(np.log10(width / 4))
    length = max((n * power for n in (2, 5) if n * power <= width / 4), default=power)
    pixels = round(length / width * picture.width)
    if unit in _BAR_UNITS:
        metres = length * METRES[unit]
        unit = next((u for u in _BAR_UNITS if metres < 999 * METRES[u]), "km")
        length = metres / METRES[unit]
    size, draw = max(10, min(picture.size) // 30), ImageDraw.Draw(picture)
    right, bottom, thickness = picture.width - size // 2, picture.height - size // 2, size // 3
    box = right - pixels - 1, bottom - thickness - 1, right, bottom
    draw.rectangle(box, "white", "black")
    text, place = f"{length:g} {symbol(unit)}", (right, box[1] - 1)
    edge = max(1, size // 12)
    draw.text(place, text, "white", font(size), "rd", stroke_width=edge, stroke_fill="black")
