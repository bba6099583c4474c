import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from helpers import blobs
from tmseg.maps.polygons import polygons, without_specks

GROUND = 9


def by_pillow(shape, outlines):
    canvas = Image.new("L", shape[::-1], GROUND)
    for label, _, points in outlines:
        ImageDraw.Draw(canvas).polygon([tuple(point) for point in points.tolist()], label)
    return np.asarray(canvas)


def by_opencv(shape, outlines):
    canvas = np.full(shape, GROUND, np.uint8)
    for label, _, points in outlines:
        cv2.fillPoly(canvas, [points], label)
    return canvas


@pytest.mark.parametrize("paint", [by_pillow, by_opencv])
def test_with_no_tolerance_any_map_comes_back_exactly(paint):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = tuple(rng.integers(1, 20, 2))
        labels = rng.choice([0, 1, GROUND], shape, p=rng.dirichlet([2, 1, 1]))
        layered = list(polygons(labels, [GROUND], 0, 1, layered=True))
        apart = list(polygons(labels, [GROUND], 0, 1, layered=False))
        assert all(len(points) >= 3 for *_, points in layered + apart)
        for outlines in layered, apart, apart[::-1]:
            assert np.array_equal(paint(shape, outlines), labels)


def test_layered_polygons_are_simple_and_leave_no_gaps():
    for seed in range(8):
        labels = blobs(np.random.default_rng(seed), (150, 200), 8)
        outlines = list(polygons(labels, [], 1, 4, layered=True))
        painted = by_pillow(labels.shape, outlines)
        assert GROUND not in painted and (painted == labels).mean() > 0.98
        assert sum(len(points) for *_, points in outlines) < 20 * len(outlines)


@pytest.mark.parametrize("layered", [True, False])
def test_nested_regions_and_holes_survive(layered):
    radius = np.hypot(*(np.indices((120, 120)) - 60))
    labels = np.array([1, GROUND, 2, 1, 0])[np.digitize(radius, [3, 15, 28, 45])]
    painted = by_pillow(labels.shape, polygons(labels, [GROUND], 1, 4, layered))
    assert painted[60, [60, 70, 82, 96, 115]].tolist() == [1, GROUND, 2, 1, 0]
    assert (painted == labels).mean() > 0.97


def test_specks_join_their_surroundings_and_a_slanting_line_is_no_speck():
    clean = np.eye(12, dtype=np.int32)
    specked = clean.copy()
    specked[2, 7:10], specked[9, 2] = 2, -1
    assert np.array_equal(without_specks(specked, 4), clean)
    assert np.array_equal(without_specks(specked, 1), specked)
