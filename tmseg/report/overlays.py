"""Results drawn over their images, and many of them on one sheet."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tmseg.header import Kind
from tmseg.io.png_writer import palette
from tmseg.maps.cuts import contour_map
from tmseg.maps.thinning import label_boundaries
from tmseg.records import FULL_STRENGTH, VOID, Hierarchy, Record

THUMBNAIL = 320, 240
_CAPTION = 18
_GAP = 6


def to_picture(image: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8))


def label_colours(labels: np.ndarray) -> np.ndarray:
    """The colours of label PNGs, as RGB in [0, 1]."""
    return palette()[np.where(labels == VOID, 255, labels % 255)] / np.float32(255)


def overlay_labels(labels: np.ndarray, image: np.ndarray | None) -> Image.Image:
    colours = label_colours(labels)
    if image is not None:
        colours = 0.5 * colours + 0.5 * image.mean(axis=-1, keepdims=True)
        outlines = label_boundaries(labels)
        # On a noisy map, outlines would hide everything else.
        colours[outlines] += (1 - colours[outlines]) * (0.9 if outlines.mean() < 0.1 else 0)
    return to_picture(colours)


def overlay(record: Record, image: Record | None) -> Image.Image:
    """Whatever the record holds, at the size of the image's working copy."""
    arrays, geometry = record.arrays, record.geometry
    photograph = None if image is None else image.arrays["image"]
    shape = (image or record).geometry.work
    if record.kind.has_labels or record.kind == Kind.WORDS:
        ids = arrays["labels" if record.kind.has_labels else "words"]
        return overlay_labels(geometry.expand(ids, shape), photograph)
    if record.kind == Kind.DESCRIPTORS:
        return to_picture(geometry.expand(_principal_colours(arrays["descriptors"]), shape))
    if record.kind == Kind.HIERARCHY:
        strength = contour_map(Hierarchy.of(record))
    else:
        strength = arrays["strength"] / FULL_STRENGTH
    ink = np.minimum(1.5 * geometry.expand(strength, shape), 1)[..., None]
    paper = 1 if photograph is None else 0.65 + 0.35 * photograph
    return to_picture(paper * (1 - ink) * np.ones(3))


def _principal_colours(descriptors: np.ndarray) -> np.ndarray:
    flat = descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float64)
    flat -= flat.mean(axis=0)
    components = flat @ np.linalg.eigh(flat.T @ flat)[1][:, :-4:-1]
    return (0.5 + components / (4 * components.std(axis=0) + 1e-9)).reshape(
        *descriptors.shape[:2], -1
    )


def thumbnail(picture: Image.Image) -> Image.Image:
    scale = min(THUMBNAIL[0] / picture.width, THUMBNAIL[1] / picture.height)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.LANCZOS)


def contact_sheet(
    entries: Sequence[tuple[str, Sequence[Image.Image]]], columns: int | None = None
) -> Image.Image:
    """Captioned groups of thumbnails, side by side; by default the sheet is roughly square."""
    group = max(len(pictures) for _, pictures in entries)
    columns = min(columns or max(1, round((len(entries) / group) ** 0.5)), len(entries))
    tile_width, tile_height = THUMBNAIL[0] + _GAP, THUMBNAIL[1] + _CAPTION + _GAP
    size = columns * group * tile_width + _GAP, -(-len(entries) // columns) * tile_height + _GAP
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (caption, pictures) in enumerate(entries):
        left = _GAP + number % columns * group * tile_width
        top = _GAP + number // columns * tile_height
        draw.text((left, top), caption[: 40 * group], fill="black", font=font)
        for position, picture in enumerate(pictures):
            sheet.paste(picture, (left + position * tile_width, top + _CAPTION))
    return sheet
