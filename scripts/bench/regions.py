"""Measuring 100,000 regions, against scikit-image's `regionprops_table`."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage.measure import regionprops_table

import tmseg
from bench.measure import seconds, versus

ACROSS, DOWN, CELL = 400, 250, 12
# Every column of `measure --per region` that scikit-image has. Ours also follows skeletons.
PROPERTIES = (
    *("area", "bbox", "centroid", "perimeter", "equivalent_diameter_area", "feret_diameter_max"),
    *("orientation", "solidity", "axis_major_length", "axis_minor_length"),
    *("intensity_mean", "intensity_std", "intensity_min", "intensity_max"),
)


def ellipses() -> tuple[np.ndarray, np.ndarray]:
    """A map of numbered objects, and an image."""
    rng, numbers = np.random.default_rng(0), np.zeros((DOWN * CELL, ACROSS * CELL), np.int32)
    for number, (row, column) in enumerate(np.ndindex(DOWN, ACROSS), 1):
        centre = column * CELL + CELL // 2, row * CELL + CELL // 2
        axes, angle = rng.integers(2, CELL // 2, 2).tolist(), rng.uniform(0, 180)
        cv2.ellipse(numbers, centre, axes, angle, 0, 360, number, cv2.FILLED)
    return numbers, rng.integers(0, 4096, numbers.shape, np.uint16)


def main(msrc: Path, bsds: Path) -> None:
    numbers, image = ellipses()
    measure = partial(tmseg.measure, numbers, images=image, objects=True, per="region", jobs=1)
    ours = seconds(measure, repeats=2)
    theirs = seconds(lambda: regionprops_table(numbers, image, PROPERTIES))
    versus("measure, 100,000 regions, one core", ours, "regionprops_table", theirs)
