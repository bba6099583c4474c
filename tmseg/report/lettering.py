"""Text on pictures: the regions' numbers and the scale bar."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tmseg.core.calibration import METRES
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


def write_numbers(picture: Image.Image, numbers: np.ndarray) -> None:
    """Write each number but 0 where its region is thickest; a centroid may lie outside it."""
    depth, inside = depths(numbers).ravel(), np.flatnonzero(numbers)
    deepest = np.zeros(len(present := np.unique(numbers)), np.float32)
    np.maximum.at(deepest, region := present.searchsorted(numbers.ravel()[inside]), depth[inside])
    ridge = depth[inside] == deepest[region]
    places = inside[ridge][np.argsort(region[ridge], kind="stable")]
    counts = np.bincount(region[ridge], minlength=len(present))[present > 0]
    if not len(counts):
        return
    size = int(np.clip(np.median(deepest[present > 0]), 9, 9 + max(picture.size) / 100))
    draw = ImageDraw.Draw(picture)
    for y, x in zip(*np.divmod(places[counts.cumsum() - counts // 2 - 1], picture.width)):
        text = str(numbers[y, x])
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
