"""Areas, counts and shapes of what a label map holds."""

from collections.abc import Collection, Mapping

import numpy as np
from skimage import measure

from tmseg.core.records import VOID

Columns = dict[str, np.ndarray]
Bands = Mapping[int, np.ndarray]  # An image's planes, by band number.


def connected_regions(
    labels: np.ndarray, left_out: Collection[int] = (VOID,)
) -> tuple[np.ndarray, np.ndarray]:
    """A map of regions numbered from 1 in reading order, and each one's label.

    Pixels that touch at a corner are connected, so a slanting crack is one region.
    """
    codes = labels.astype(np.int32) + (1 - VOID)
    codes[np.isin(labels, list(left_out))] = 0
    regions, count = measure.label(codes, connectivity=2, return_num=True)
    region_labels = np.zeros(count + 1, np.int32)
    region_labels[regions] = labels
    return regions, region_labels[1:]


def class_measures(
    labels: np.ndarray, pixel_size: float | None = None, bands: Bands | None = None
) -> Columns:
    """One row for each label present. `fraction` is of the pixels that have a label."""
    regions, region_labels = connected_regions(labels)
    present, row_of, counts = np.unique(region_labels, return_inverse=True, return_counts=True)
    pixels = np.bincount(row_of, _sums(regions)).astype(np.int64)
    columns = {"label": present, "pixels": pixels, "fraction": pixels / pixels.sum()}
    columns["regions"] = counts
    if pixel_size is not None:
        columns["area"] = pixels * pixel_size**2
    if bands:
        sums = {n: np.bincount(row_of, _sums(regions, band)) for n, band in bands.items()}
        columns |= _intensities(sums, pixels)
    return columns


def region_measures(
    labels: np.ndarray, pixel_size: float | None = None, bands: Bands | None = None
) -> Columns:
    """One row for each connected region, with lengths in units of which a pixel is `pixel_size`."""
    regions, region_labels = connected_regions(labels)
    properties = "bbox", "centroid", "perimeter", "equivalent_diameter_area"
    table = measure.regionprops_table(regions, properties=properties)
    top, left, bottom, right = (table[f"bbox-{n}"] for n in range(4))
    lengths = {
        "centroid_x": table["centroid-1"],
        "centroid_y": table["centroid-0"],
        "box_x": left,
        "box_y": top,
        "box_width": right - left,
        "box_height": bottom - top,
        "perimeter": table["perimeter"],
        "equivalent_diameter": table["equivalent_diameter_area"],
    }
    pixels, unit = _sums(regions), pixel_size or 1
    at_edge = (top == 0) | (left == 0) | (bottom == labels.shape[0]) | (right == labels.shape[1])
    columns = {
        "label": region_labels,
        "region": np.arange(1, len(pixels) + 1),
        "pixels": pixels,
        "area": pixels * unit**2,
        **{name: length * unit for name, length in lengths.items()},
        "touches_edge": at_edge.astype(np.int8),
    }
    if bands:
        columns |= _intensities({n: _sums(regions, band) for n, band in bands.items()}, pixels)
    return columns


def _sums(regions: np.ndarray, band: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(regions.ravel(), None if band is None else band.ravel())[1:]


def _intensities(sums: Bands, pixels: np.ndarray) -> Columns:
    means = {f"mean_band_{number}": total / pixels for number, total in sums.items()}
    return {"mean_intensity": np.mean(list(means.values()), axis=0)} | (
        means if len(means) > 1 else {}
    )
