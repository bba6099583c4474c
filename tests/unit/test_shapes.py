import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ellipe
from skimage.measure import regionprops_table

from helpers import blobs
from tmseg.core.calibration import Calibration
from tmseg.maps.intensities import intensities
from tmseg.maps.measures import shapes, sizes
from tmseg.maps.regions import find_regions
from tmseg.metrics.estimates import mean, percentile


def measured(labels, spacing=None, side=4096):
    regions, scale = find_regions(labels.astype(int), None, [0], side), Calibration(spacing)
    columns = sizes(regions, scale)
    return columns | shapes(regions, scale, columns["area"], np.ones(len(regions), bool))[0]


def turned(reach, spacing=(1, 1)):
    """Coordinates along and across a shape at each of 24 angles, with the angle."""
    rng = np.random.default_rng(0)
    for degrees in np.arange(0, 180, 7.5):
        y, x = np.mgrid[-reach : reach : spacing[0], -reach : reach : spacing[1]]
        point = (x - 1j * y + complex(*rng.random(2))) / np.exp(1j * np.radians(degrees))
        yield point.real, point.imag, degrees


def within(share, columns, **true):
    assert {name: columns[name].item() for name in true} == pytest.approx(true, rel=share)


@pytest.mark.parametrize("long, short", [(24, 24), (50, 24), (100, 30)])
@pytest.mark.parametrize("spacing", [(1, 1), (0.7, 0.9)])
def test_discs_and_ellipses(long, short, spacing):
    for u, v, degrees in turned(long / 2 + 3, spacing):
        columns = measured(np.hypot(u / long, v / short) < 0.5, spacing)
        within(0.03, columns, feret_max=long, feret_min=short)
        within(0.03 if spacing == (1, 1) else 0.04, columns, length=long)
        within(0.02, columns, major_axis=long, minor_axis=short)
        within(0.03, columns, outline_length=2 * long * ellipe(1 - (short / long) ** 2))
        assert long == short or abs((columns["orientation"] - degrees + 90) % 180 - 90) < 1


@pytest.mark.parametrize("long, short", [(40, 20), (100, 20), (60, 30)])
def test_rectangles(long, short):
    for u, v, _ in turned(long / 2 + 12):
        columns = measured((abs(u) < long / 2) & (abs(v) < short / 2))
        within(0.03, columns, feret_max=np.hypot(long, short), feret_min=short, length=long)
        within(0.03, columns, outline_length=2 * (long + short), width=short)


@pytest.mark.parametrize("width", [3, 4, 7])
@pytest.mark.parametrize("spacing", [(1, 1), (0.6, 0.8)])
def test_curved_lines(width, spacing):
    for u, v, _ in turned(50, spacing):
        arc = (abs(np.hypot(u, v) - 40) < width / 2) & (abs(np.arctan2(v, u)) < 1.25)
        within(0.03, columns := measured(arc, spacing), length=100, outline_length=200 + 2 * width)
        within(0.05, columns, width=width)


def test_branches_and_loops_count_and_a_ragged_edge_does_not():
    fork = np.zeros((120, 120), bool)
    fork[10:15, 10:110] = fork[10:62, 58:63] = True
    within(0.02, measured(fork), length=100 + 49.5)
    fork[9, 15:105:7] = fork[15, 18:105:9] = True
    within(0.03, measured(fork), length=100 + 49.5)
    ring = abs(np.hypot(*np.mgrid[-50:50, -50:50]) - 40) < 3
    within(0.02, measured(ring), length=80 * np.pi, width=6, outline_length=160 * np.pi)


def test_the_smallest_shapes():
    labels = np.zeros((5, 12), int)
    labels[0, 0], labels[3, 2:9] = 1, 2
    columns = measured(labels)
    assert columns["length"] == pytest.approx([1, 7], abs=0.01)
    assert columns["feret_min"] == pytest.approx([1, 1])


@pytest.mark.parametrize("seed", range(3))
def test_random_maps_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random((40, 50)) < 0.2, 0, blobs(rng, (40, 50), 25) % 4)
    regions, values = find_regions(labels, None, [0], 16), rng.random((40, 50)) + 1e6
    (band,) = intensities(regions, lambda window: np.ma.array(values[window][..., None]), 1)
    ours = measured(labels, side=16) | band.statistics()
    names = {"major_axis": "axis_major_length", "minor_axis": "axis_minor_length"}
    names |= {name: f"intensity_{name}" for name in ("mean", "std", "min", "max")}
    names |= {name: name for name in ("area", "perimeter", "solidity")}
    theirs = regionprops_table(regions[:, :], values, list(names.values()))
    for own, other in names.items():
        assert ours[own] == pytest.approx(theirs[other], rel=1e-9, abs=1e-6), own


def test_windows_change_no_measure_but_the_length_of_a_wide_region():
    labels = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 400)), 3) > 0.05
    labels[100:260, 120:300] = True
    whole, by_window = measured(labels), measured(labels, side=150)
    wide = np.isnan(by_window["length"])
    assert np.flatnonzero(wide).tolist() == [whole["area"].argmax()]
    for name in whole:
        rows = ~wide if name in ("length", "width", "max_width") else slice(None)
        assert by_window[name][rows] == pytest.approx(whole[name][rows], rel=0.02), name


def test_intervals_cover_the_truth_though_images_differ():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        image = np.repeat(range(8), rng.integers(30, 90, 8))
        values = 20 + rng.normal(0, 1, 8)[image] + rng.normal(0, 2, len(image))
        estimates = mean(values, image, 8), percentile(values, image, 8, 50)
        covered.append([low < 20 < high for _, low, high, *_ in estimates])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)
