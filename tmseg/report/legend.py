"""What each label is: its name, its share of the area, and examples of it in their context."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from tmseg.core.header import Header
from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import Colour
from tmseg.report.colours import Colours

MOST_ROWS = 255
EXAMPLES = 6
EXAMPLE_SIDE = 128
# An example's side, in radii of the largest disc inside its region, and in the image's short side.
_SIDE_IN_DEPTHS = 3
_LEAST_SIDE = 0.25


class LegendRow(NamedTuple):
    """`label` is None for a class of the truth that no label stands for.

    `colour` is None where the image is left as it is.
    """

    label: int | None
    name: str
    colour: Colour | None
    share: float = 0
    images: int = 0
    note: str = ""


def legend_rows(header: Header, areas: Mapping[str, Mapping[int, int]]) -> list[LegendRow]:
    """A row for each label, largest first, from each image's pixels by label.

    There are none unless the images share their ids.
    """
    if not (header.kind.has_labels and header.shared_ids):
        return []
    pixels, images = Counter[int](), Counter[int]()
    for own in areas.values():
        pixels.update(own)
        images.update(own.keys())
    del pixels[VOID]
    rows, colours, total = [], Colours(header.classes), pixels.total()
    for label in sorted(pixels, key=lambda label: (-pixels[label], label))[:MOST_ROWS]:
        if (name := header.names.get(label, str(label))) == str(label):
            name = f"topic {label}" if header.classes is None else f"class {label}"
        rows.append(LegendRow(label, name, colours[label], pixels[label] / total, images[label]))
    return rows


def example(labels: np.ndarray, label: int, photograph: Image.Image, colour: Colour) -> Image.Image:
    """The square round the label's thickest part. Its surroundings are faded, and it is outlined.

    The photograph may be of any size.
    """
    inside = (labels == label).view(np.uint8)
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    centre = np.array(np.unravel_index(depth.argmax(), depth.shape))
    side = max(_SIDE_IN_DEPTHS * depth.max(), _LEAST_SIDE * min(labels.shape))
    # The square must move to fit the image, but never so far that its middle leaves the label.
    room = min(*centre, *(labels.shape - centre - 1)) + depth.max() / 2
    side = min(side, 2 * room, *labels.shape)
    top, left = np.clip(np.add(centre, 0.5 - side / 2), 0, np.subtract(labels.shape, side))
    box = np.array([left, top, left + side, top + side]) / np.tile(labels.shape[::-1], 2)

    def cut(picture: Image.Image) -> Image.Image:
        place = tuple(box.clip(0, 1) * np.tile(picture.size, 2))
        return picture.resize((EXAMPLE_SIDE, EXAMPLE_SIDE), Image.Resampling.BILINEAR, place)

    picture = cut(photograph)
    mask = (np.asarray(cut(Image.fromarray(inside * np.uint8(255)))) > 100).view(np.uint8)
    picture.paste((255, 255, 255), mask=Image.fromarray((1 - mask) * np.uint8(110)))
    outline = cv2.dilate(mask, np.ones((5, 5), np.uint8)) > mask
    picture.paste(colour, mask=Image.fromarray(outline))
    return picture
