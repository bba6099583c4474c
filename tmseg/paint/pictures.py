"""The layers that the page shows, as PNGs."""

import io

import numpy as np
from PIL import Image

from tmseg.core.header import ClassList
from tmseg.core.records import VOID
from tmseg.paint.mask import OBJECT, labels_of

_FILL_OPACITY = 85
_DOUBT_COLOUR, _WHITE = (255, 214, 0), 254


def _png(picture: Image.Image, **options: object) -> bytes:
    picture.save(buffer := io.BytesIO(), "PNG", compress_level=1, **options)
    return buffer.getvalue()


def picture_png(rgb: np.ndarray, black: float = 0, white: float = 1) -> bytes:
    stretched = (rgb - black) * (255 / max(white - black, 1e-3)) + 0.5
    return _png(Image.fromarray(stretched.clip(0, 255).astype(np.uint8)))


def labels_png(values: np.ndarray, classes: ClassList, style: str = "solid") -> bytes:
    """`style` is solid, fill or outline. White edges show where two objects or fills touch."""
    indices = labels_of(values).astype(np.uint8)  # VOID wraps to 255.
    edges = np.zeros(values.shape, bool)
    for along, marked in ((values, edges), (values.T, edges.T)):
        differs = along[1:] != along[:-1]
        marked[1:] |= differs
        marked[:-1] |= differs
    if style == "outline":
        indices[~edges] = VOID % 256
    else:
        indices[edges & ((values >= OBJECT) | (style == "fill"))] = _WHITE
    colours = np.full((256, 3), 255, np.uint8)
    for id_, _, colour in classes:
        colours[id_] = colour or 255
    picture = Image.fromarray(indices)
    picture.putpalette(colours.tobytes())
    opacity = _FILL_OPACITY if style == "fill" else 255
    return _png(picture, transparency=bytes([opacity] * _WHITE + [200, 0]))


def doubt_png(doubt: np.ndarray) -> bytes:
    picture = Image.fromarray((doubt * 220).astype(np.uint8))
    picture.putpalette(bytes(_DOUBT_COLOUR) * 256)
    return _png(picture, transparency=bytes(range(256)))
