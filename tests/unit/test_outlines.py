from pathlib import Path

import numpy as np
import pytest
import shapely
from roifile import ImagejRoi

from tmseg.core.raster import windows
from tmseg.io.annotations.roi_shapes import geometry_of, roi_of
from tmseg.maps.outlines import filled, outlines
from tmseg.maps.regions import find_regions

IMAGEJ = Path(__file__).parent.parent / "artifacts/imagej"


def whole(shape):
    return slice(0, shape[0]), slice(0, shape[1])


@pytest.mark.parametrize("side", [7, 100])
def test_outlines_are_valid_and_give_every_pixel_back(side, monkeypatch):
    monkeypatch.setattr("tmseg.maps.outlines._RUNS_AT_ONCE", side * 5)
    rng = np.random.default_rng(side)
    for _ in range(25):
        labels = rng.choice([-1, 0, 1], rng.integers(1, 24, 2), p=rng.dirichlet([1, 1, 3]))
        objects = (labels == 0) * rng.integers(0, 3, labels.shape)
        regions = find_regions(labels, objects, side=side)
        geometries = [g for _, some in outlines(regions, np.arange(len(regions))) for g in some]
        assert shapely.is_valid(geometries).all()
        assert np.array_equal(shapely.area(geometries), regions.pixels)
        rois = [geometry_of(ImagejRoi.frombytes(roi_of(each).tobytes())) for each in geometries]
        for shapes in geometries, rois:
            assert np.array_equal(
                filled(whole(labels.shape), [*enumerate(shapes, 1)]), regions[:, :]
            )


def test_filling_takes_the_centres_inside_in_any_window():
    rng, (y, x) = np.random.default_rng(0), np.indices((30, 40)) + 0.5
    for _ in range(20):
        hulls = [
            shapely.convex_hull(shapely.multipoints(rng.uniform(-9, 50, (6, 2)))) for _ in "ab"
        ]
        shape = shapely.symmetric_difference(*hulls)
        for window in windows(x.shape, 16):
            assert np.array_equal(
                filled(window, [(1, shape)]), shapely.contains_xy(shape, x, y)[window]
            )


def test_every_kind_of_roi_is_filled_as_imagej_fills_it():
    """ImageJ 1.53t saved these random ROIs, opened them again, and filled them."""
    masks = np.load(IMAGEJ / "filled.npz")
    rois = ImagejRoi.fromfile(IMAGEJ / "RoiSet.zip")
    assert len(rois) == len(masks) == 14 * 4
    for roi, name in zip(rois, masks):
        wrong = filled(whole((60, 90)), [(1, geometry_of(roi))]) != masks[name]
        assert wrong.sum() <= (10 if name.startswith("spline") else 0), name


def test_a_roi_far_from_the_corner_keeps_its_place():
    box = shapely.box(70_000, 40_000, 70_010, 40_020)
    assert geometry_of(ImagejRoi.frombytes(roi_of(box).tobytes())).equals(box)
