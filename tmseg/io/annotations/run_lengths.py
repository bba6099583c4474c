"""COCO's masks: the lengths of alternating runs down the columns, starting outside the mask."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pycocotools import mask as coco

from tmseg.core.raster import Window
from tmseg.io.annotations.checks import Size, checked_size, vertices

# pycocotools keeps 40 bytes or more for each pixel along a polygon.
_MAX_OUTLINE = 10_000_000


def of_segmentation(segmentation: Any, size: Size) -> np.ndarray:
    """The runs of polygons, or of a mask in either spelling."""
    if isinstance(segmentation, dict):
        if checked_size(*segmentation["size"]) != size:
            raise ValueError(f"its mask has the size {segmentation['size']}, not {list(size)}")
        counts = segmentation["counts"]
    else:
        counts = _of_polygons(segmentation, size)
    runs = _unpacked(counts) if isinstance(counts, str) else np.array(counts, np.int64, ndmin=1)
    pixels = size[0] * size[1]
    if runs.ndim > 1 or ((runs < 0) | (runs > pixels)).any() or runs.sum() != pixels:
        raise ValueError("its run lengths do not add up to the image's pixels")
    return runs


def _of_polygons(segmentation: Any, size: Size) -> str | list[int]:
    # Some tools leave out the outer list.
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    rings = [points for part in parts if len(points := vertices(part, size)) > 2]
    if not rings:
        return [size[0] * size[1]]
    if sum(np.abs(np.diff(ring, axis=0)).sum() for ring in rings) > _MAX_OUTLINE:
        raise ValueError(f"its outline is over the limit of {_MAX_OUTLINE:,} pixels")
    masks = coco.frPyObjects([ring.ravel().tolist() for ring in rings], *size)
    return coco.merge(masks)["counts"].decode()


def _unpacked(text: str) -> np.ndarray:
    """Read here, since pycocotools trusts the text and would draw each mask at full size.

    A character holds five bits of a signed number, and a sixth that says whether more follow.
    From the fourth on, a number is the difference from the run two before.
    """
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0) + 1
    lengths = np.diff(ends, prepend=0)
    whole = len(ends) and ends[-1] == len(codes) and lengths.max() <= 7
    if not whole or ((codes < 0) | (codes > 63)).any():
        raise ValueError("its 'counts' are not COCO's compressed run lengths")
    places = np.arange(len(codes)) - np.repeat(ends - lengths, lengths)
    runs = np.add.reduceat((codes & 31) << 5 * places, ends - lengths)
    runs -= (codes[ends - 1] >> 4 & 1) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def columns_of(runs: np.ndarray, height: int) -> tuple[int, int]:
    """The mask's first column, and the one after its last."""
    return int(runs[0] // height), int(-(-runs[: len(runs) // 2 * 2].sum() // height))


def paint(canvas: np.ndarray, window: Window, height: int, runs: np.ndarray, ink: int) -> None:
    """Set the mask's pixels in a window's map, in time that follows the mask's own width."""
    rows, columns = window
    left, right = np.clip(columns_of(runs, height), columns.start, columns.stop)
    lengths = np.diff(runs.cumsum().clip(left * height, right * height), prepend=left * height)
    inside = np.repeat(np.arange(len(runs)) % 2 == 1, lengths).reshape(-1, height)
    canvas[:, left - columns.start : right - columns.start][inside.T[rows]] = ink


def masks(
    parts: Iterable[tuple[Window, np.ndarray]], size: tuple[int, ...]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each value of a map that comes by window, with an annotation's mask, area and box."""
    found = [_spans(window, pixels, size[0]) for window, pixels in parts]
    values, starts, stops = np.concatenate(found, axis=1)
    order = np.lexsort((starts, values))
    values, starts, stops = values[order], starts[order], stops[order]
    goes_on = (values[1:] == values[:-1]) & (starts[1:] == stops[:-1])
    begins, ends = np.r_[True, ~goes_on], np.r_[~goes_on, True]
    present, firsts = np.unique(values[begins], return_index=True)
    spans = np.split(np.column_stack([starts[begins], stops[ends]]), firsts[1:])
    for value, own in zip(present.tolist(), spans):
        runs = np.diff(own.ravel(), prepend=0, append=size[0] * size[1]).tolist()
        runs = runs if runs[-1] else runs[:-1]
        mask = coco.frPyObjects({"size": list(size), "counts": runs}, *size)
        segmentation = {"size": list(size), "counts": mask["counts"].decode()}
        box = coco.toBbox(mask).tolist()
        yield value, {"segmentation": segmentation, "area": sum(runs[1::2]), "bbox": box}


def _spans(window: Window, pixels: np.ndarray, height: int) -> np.ndarray:
    """Rows of the value, start and stop of each stretch down a column of the window."""
    from tmseg.maps.regions import Runs

    runs = Runs.of(window[::-1], pixels.T)
    x, y = runs.starts()
    return np.array([runs.values, x * height + y, x * height + y + runs.lengths])
