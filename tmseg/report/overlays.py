"""Results drawn over their images."""

import numpy as np
from PIL import Image

from tmseg.core.header import Kind
from tmseg.core.records import FULL_STRENGTH, VOID, Hierarchy, Record
from tmseg.maps.cuts import contour_map
from tmseg.maps.thinning import label_boundaries
from tmseg.report.colours import Colours

WRONG = 230, 0, 40
_WHITE = 255, 255, 255
_STRIPE = 3  # Pixels across each of void's stripes.


def to_rgb(image: np.ndarray) -> np.ndarray:
    """Values in [0, 1] as uint8."""
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)


def full_size(image: Record) -> np.ndarray:
    """An image that was read with `full`, as uint8 RGB."""
    return image.arrays["full"] if "full" in image.arrays else to_rgb(image.arrays["image"])


def overlay(
    record: Record, shape: tuple[int, ...], photograph: Image.Image | None, colours: Colours
) -> Image.Image:
    """Whatever the record holds, at the size `shape`, which is also the photograph's."""
    arrays, geometry = record.arrays, record.geometry
    if record.kind.has_labels or record.kind == Kind.WORDS:
        ids = arrays["labels" if record.kind.has_labels else "words"]
        return overlay_labels(geometry.expand(ids, shape), photograph, colours)
    if record.kind == Kind.DESCRIPTORS:
        components = to_rgb(_principal_colours(arrays["descriptors"]))
        return Image.fromarray(geometry.expand(components, shape))
    if record.kind == Kind.HIERARCHY:
        strength = contour_map(Hierarchy.of(record))
    else:
        strength = arrays["strength"] / np.float32(FULL_STRENGTH)
    return overlay_lines(geometry.expand(to_rgb(1.5 * strength)), shape, photograph)


def overlay_labels(
    labels: np.ndarray, photograph: Image.Image | None, colours: Colours
) -> Image.Image:
    picture = Image.fromarray(colours.of(labels))
    if photograph is not None:
        picture = Image.blend(picture, _grey(photograph), 0.4)
        outlines = label_boundaries(labels)
        # On a noisy map, outlines would hide everything else.
        if outlines.mean() < 0.1:
            picture.paste(_WHITE, mask=Image.fromarray(outlines * np.uint8(130)))
    return _striped(picture, labels == VOID)


def overlay_lines(
    ink: np.ndarray, shape: tuple[int, ...], photograph: Image.Image | None
) -> Image.Image:
    """Black lines, from uint8 strengths at full size. Averaging keeps thin ones whole."""
    mask = Image.fromarray(ink)
    if (shrunk := ink.shape[1] / shape[1]) > 1:
        mask = mask.resize((shape[1], shape[0]), Image.Resampling.BOX)
        mask = mask.point(lambda value: min(255, round(value * shrunk)))
    picture = _pale(photograph, shape, 0.35)
    picture.paste((0, 0, 0), mask=mask.resize(picture.size, Image.Resampling.NEAREST))
    return picture


def overlay_errors(
    classes: np.ndarray, truth: np.ndarray, photograph: Image.Image | None
) -> Image.Image:
    """Red where the two maps of class ids differ. Void truth is not judged."""
    picture = _pale(photograph and _grey(photograph), truth.shape, 0.6)
    wrong = (classes != truth) & (truth != VOID)
    picture.paste(WRONG, mask=Image.fromarray(wrong * np.uint8(200)))
    return _striped(picture, truth == VOID)


def _grey(photograph: Image.Image) -> Image.Image:
    return photograph.convert("L").convert("RGB")


def _pale(photograph: Image.Image | None, shape: tuple[int, ...], share: float) -> Image.Image:
    paper = Image.new("RGB", (shape[1], shape[0]), _WHITE)
    return paper if photograph is None else Image.blend(paper, photograph, share)


def _striped(picture: Image.Image, void: np.ndarray) -> Image.Image:
    """Stripes tell void from a class of any colour."""
    if void.any():
        rows, columns = ((np.arange(n) % (2 * _STRIPE)).astype(np.uint8) for n in void.shape)
        light = (rows[:, None] + columns) % (2 * _STRIPE) < _STRIPE
        picture.paste((40, 40, 40), mask=Image.fromarray(void & ~light))
        picture.paste((110, 110, 110), mask=Image.fromarray(void & light))
    return picture


def _principal_colours(descriptors: np.ndarray) -> np.ndarray:
    flat = descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float64)
    flat -= flat.mean(axis=0)
    components = flat @ np.linalg.eigh(flat.T @ flat)[1][:, :-4:-1]
    return (0.5 + components / (4 * components.std(axis=0) + 1e-9)).reshape(
        *descriptors.shape[:2], -1
    )
