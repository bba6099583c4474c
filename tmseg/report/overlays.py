"""Results drawn over their images."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.raster import Raster, windows
from tmseg.core.records import FULL_STRENGTH, VOID, Hierarchy, Record
from tmseg.maps.cuts import contour_map
from tmseg.maps.ids import label_boundaries
from tmseg.maps.regions import WINDOW_SIDE, Regions
from tmseg.metrics.objects import Outcome
from tmseg.report.colours import Colours

# No label's own colour is near black, so an error is never taken for a class.
WRONG = 0, 0, 0
OUTCOMES = {
    Outcome.MISSED: (0, 114, 178),
    Outcome.FALSE: (213, 94, 0),
    Outcome.MERGED: (240, 228, 66),
    Outcome.SPLIT: (204, 121, 167),
}
_WHITE = 255, 255, 255
_OPACITY = 0.6
_STRIPE = 3  # Pixels across each of void's stripes.
_SIDE_PER_LINE = 1000  # Outlines gain a pixel for every so many of the picture's long side.


@dataclass(frozen=True)
class Style:
    """By default objects are outlined, and other labels filled."""

    outline: bool | None = None
    opacity: float | None = None


def sampled(
    grid: np.ndarray | Raster | Regions, shape: tuple[int, ...], geometry: Geometry | None = None
) -> np.ndarray:
    """A map of any size, or a grid of the `geometry`'s cells, as `shape` pixels."""
    geometry = geometry or Geometry.plain(grid.shape)
    if isinstance(grid, np.ndarray):
        return geometry.expand(grid, shape)
    result, cells = np.empty(shape, np.int32), [geometry.cells(n, shape[n]) for n in (0, 1)]
    for window in windows(grid.shape, WINDOW_SIDE):
        part = tuple(slice(*at.searchsorted([s.start, s.stop])) for at, s in zip(cells, window))
        picked = (at[own] - span.start for at, own, span in zip(cells, part, window))
        result[part] = grid[window][np.ix_(*picked)]
    return result


def to_rgb(image: np.ndarray) -> np.ndarray:
    """Values in [0, 1] as uint8."""
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)


def full_size(image: Record) -> np.ndarray:
    """An image that was read with `full`, as uint8 RGB."""
    return image.arrays["full"] if "full" in image.arrays else to_rgb(image.arrays["image"])


def overlay(
    record: Record,
    shape: tuple[int, ...],
    photograph: Image.Image | None,
    colours: Colours,
    style: Style = Style(),
    shown: np.ndarray | None = None,
) -> Image.Image:
    """Whatever the record holds, at the size `shape`, which is also the photograph's."""
    arrays, geometry = record.arrays, record.geometry
    if record.kind.has_labels or record.kind == Kind.WORDS:
        ids = sampled(arrays["labels" if record.kind.has_labels else "words"], shape, geometry)
        objects = sampled(arrays["objects"], shape, geometry) if "objects" in arrays else None
        return overlay_labels(ids, photograph, colours, style, objects, shown)
    if record.kind == Kind.DESCRIPTORS:
        components = to_rgb(_principal_colours(arrays["descriptors"]))
        return Image.fromarray(geometry.expand(components, shape))
    if record.kind == Kind.HIERARCHY:
        strength = contour_map(Hierarchy.of(record))
    else:
        strength = arrays["strength"] / np.float32(FULL_STRENGTH)
    return overlay_lines(geometry.expand(to_rgb(1.5 * strength)), shape, photograph)


def overlay_labels(
    labels: np.ndarray,
    photograph: Image.Image | None,
    colours: Colours,
    style: Style = Style(),
    objects: np.ndarray | None = None,
    shown: np.ndarray | None = None,
) -> Image.Image:
    """Only the `shown` pixels are painted over; by default, all but the background."""
    regions = labels if objects is None else np.where(objects > 0, VOID - objects, labels)
    if shown is None:
        shown = np.isin(regions, colours.background, invert=True)
    outline = style.outline
    if outline is None:
        outline = objects is not None and photograph is not None
    opacity = style.opacity
    if opacity is None:
        opacity = 0 if outline else 1 if photograph is None else _OPACITY
    paint = Image.fromarray(colours.of(labels))
    picture = Image.new("RGB", paint.size) if photograph is None else photograph.copy()
    # Under the paint the image turns grey, so that a label has one hue wherever it lies.
    under = Image.blend(picture, _grey(picture), min(1, opacity / _OPACITY))
    filled = Image.blend(under, paint, opacity)
    if not outline and (photograph is not None or objects is not None):
        lines = label_boundaries(regions)
        # On a noisy map, lines would hide everything else.
        if objects is not None or lines.mean() < 0.1:
            strength = np.uint8(130 * min(1, opacity / _OPACITY))
            filled.paste(_WHITE, mask=Image.fromarray(lines * strength))
    picture.paste(filled, mask=Image.fromarray(shown))
    if outline:
        picture.paste(paint, mask=Image.fromarray(_rims(regions) & shown))
    return _striped(picture, labels == VOID)


def _rims(regions: np.ndarray) -> np.ndarray:
    """Each region's own outermost pixels."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    thickness = max(1, max(regions.shape) // _SIDE_PER_LINE)
    values = regions.astype(np.float32)
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, cross, iterations=thickness) > 0


def draw_paths(picture: Image.Image, paths: Mapping[int, np.ndarray], scale: float) -> None:
    """Draw each track's (x, y) points, times `scale`, as a line in a colour of its own."""
    draw, colours = ImageDraw.Draw(picture), Colours()
    thickness = max(1, max(picture.size) // _SIDE_PER_LINE)
    for number, points in paths.items():
        line = ((points + 0.5) * scale).ravel().tolist()
        draw.line(line, "black", thickness + 2, "curve")  # So that it shows on a bright image.
        draw.line(line, colours[number], thickness, "curve")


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
    """Black where the two maps of class ids differ. Void truth is not judged."""
    picture = _pale(photograph and _grey(photograph), truth.shape, 0.35)
    picture.paste(WRONG, mask=Image.fromarray((classes != truth) & (truth != VOID)))
    return _striped(picture, truth == VOID, 200, 240)


def overlay_outcomes(
    outcomes: np.ndarray, found: np.ndarray, void: np.ndarray, photograph: Image.Image | None
) -> Image.Image:
    """The objects that went wrong in their outcome's colour, under the found objects' outlines."""
    picture = _pale(photograph and _grey(photograph), found.shape, 0.35)
    for outcome, colour in OUTCOMES.items():
        picture.paste(colour, mask=Image.fromarray(outcomes == outcome))
    picture.paste((0, 0, 0), mask=Image.fromarray((_rims(found) & (found > 0)) * np.uint8(150)))
    return _striped(picture, void, 200, 240)


def _grey(photograph: Image.Image) -> Image.Image:
    return photograph.convert("L").convert("RGB")


def _pale(photograph: Image.Image | None, shape: tuple[int, ...], share: float) -> Image.Image:
    paper = Image.new("RGB", (shape[1], shape[0]), _WHITE)
    return paper if photograph is None else Image.blend(paper, photograph, share)


def _striped(
    picture: Image.Image, void: np.ndarray, dark: int = 40, pale: int = 110
) -> Image.Image:
    """Stripes tell void from a class of any colour."""
    if void.any():
        rows, columns = ((np.arange(n) % (2 * _STRIPE)).astype(np.uint8) for n in void.shape)
        light = (rows[:, None] + columns) % (2 * _STRIPE) < _STRIPE
        picture.paste((dark,) * 3, mask=Image.fromarray(void & ~light))
        picture.paste((pale,) * 3, mask=Image.fromarray(void & light))
    return picture


def _principal_colours(descriptors: np.ndarray) -> np.ndarray:
    flat = descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float64)
    flat -= flat.mean(axis=0)
    components = flat @ np.linalg.eigh(flat.T @ flat)[1][:, :-4:-1]
    colours = 0.5 + components / (4 * components.std(axis=0) + 1e-9)
    return colours.reshape(*descriptors.shape[:2], -1)
