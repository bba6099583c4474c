"""COCO's masks: the lengths of alternating runs down the columns, starting outside the mask."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pycocotools import mask as coco

from tmseg.io.annotations.reading import Size, checked_size, vertices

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


def paint(pixels: np.ndarray, runs: np.ndarray, label: int) -> None:
    """Set the mask's pixels in a flat array, in time that follows the mask's own width."""
    inner = runs[1 : len(runs) // 2 * 2]
    inside = np.repeat(np.arange(len(inner)) % 2 == 0, inner)
    pixels[runs[0] : runs[0] + len(inside)][inside] = label


def class_masks(labels: np.ndarray) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each label with its annotation's mask, area and box, from one pass over the pixels."""
    pixels = labels.ravel("F")
    starts = np.flatnonzero(np.r_[True, pixels[1:] != pixels[:-1]])
    spans = np.column_stack([starts, np.r_[starts[1:], len(pixels)]])
    order = np.argsort(pixels[starts], kind="stable")
    present, firsts = np.unique(pixels[starts[order]], return_index=True)
    for label, own in zip(present.tolist(), np.split(spans[order], firsts[1:])):
        runs = np.trim_zeros(np.diff(own.ravel(), prepend=0, append=len(pixels)), "b")
        size = list(labels.shape)
        mask = coco.frPyObjects({"size": size, "counts": runs.tolist()}, *size)
        segmentation = {"size": size, "counts": mask["counts"].decode()}
        area, box = int(runs[1::2].sum()), coco.toBbox(mask).tolist()
        yield label, {"segmentation": segmentation, "area": area, "bbox": box}
