"""Scale bars, letters and banners, drawn over training crops so that they are never counted."""

from pathlib import Path
from string import ascii_letters

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tmseg.detector.crops import Crop

# These come with matplotlib.
_FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "STIXGeneral",
    "STIXGeneralBol",
    "cmss10",
    "DejaVuSansMono",
)
_LENGTHS, _UNITS = ("0.5", "1", "2", "5", "10", "20", "50", "100", "200", "500"), ("nm", "µm", "mm")
_SETTINGS = "15.0kV x2.0k SE(M)", "WD 9.8 mm", "t = 12:30", "Mag 3460 x", "Det ETD"
# The least and the greatest size of the font, in pixels. An image is zoomed to suit its objects, so
# its letters can be of any size beside them.
_FONT_SIZES = 9, 110


def captioned(crop: Crop, random: np.random.Generator) -> Crop:
    """The crop under some text and a scale bar, perhaps on a banner, none of which is an object."""
    side, size = len(crop.bands), np.exp(random.uniform(*np.log(_FONT_SIZES)))
    ink, top = _ink(side, size, random)
    bands, is_white = crop.bands.copy(), random.random() < 0.5
    covered = ink > 0.5
    if random.random() < 0.3:
        banner = slice(max(round(top - random.uniform(0.1, 0.6) * size), 0), None)
        bands[banner], covered[banner] = 0 if is_white else 1, True
    elif random.random() < 0.8:  # People choose the ink that stands out.
        is_white = bool(np.median(bands) < 0.5)
    colour = random.uniform(0.9, 1.4) if is_white else random.uniform(-0.2, 0.1)
    bands += (colour - bands) * ink[..., None]
    # Strokes are thin, so they weigh as a small object does.
    weights = np.where(ink > 0.2, 2, np.where(covered, 1, crop.weights))
    return Crop(bands, crop.targets * ~covered[..., None], weights)


def _ink(side: int, size: float, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """A square of random text in a font of this size, as shares from 0 to 1, and the text's top."""
    import matplotlib

    file = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{random.choice(_FONTS)}.ttf")
    font, square = ImageFont.truetype(file, size), Image.new("L", (side, side))
    pen, middle = ImageDraw.Draw(square), random.uniform(0.2 * side, 0.8 * side, 2).tolist()
    kind = random.choice(["scale", "panel", "setting"], p=[0.55, 0.3, 0.15])
    if kind == "scale":
        text = f"{random.choice(_LENGTHS)} {random.choice(_UNITS)}"
        half, thickness = size * random.uniform(0.8, 3), size * random.uniform(0.08, 0.4)
        y = middle[1] + size * random.uniform(0.5, 0.9) * random.choice([-1, 1]) - thickness / 2
        bar = middle[0] - half, y, middle[0] + half, y + thickness
        is_hollow = random.random() < 0.15
        pen.rectangle(bar, None if is_hollow else 255, 255, max(round(size / 16), 1))
    elif kind == "panel":
        text = random.choice(["{}", "({})", "{})"]).format(random.choice([*ascii_letters]))
    else:
        text = random.choice(_SETTINGS)
    pen.text(middle, text, 255, font, "mm")
    ink = cv2.GaussianBlur(np.array(square, np.float32) / 255, (0, 0), random.uniform(0.3, 1.2))
    return ink, middle[1] - size
