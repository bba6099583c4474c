import numpy as np
import pytest
from skimage.measure import label, regionprops

from helpers import blobs
from tmseg.maps.regions import find_regions, overlapping


@pytest.mark.parametrize("side", [3, 7, 16, 100])
def test_regions_by_window_are_those_of_the_whole_map(side):
    labels = np.random.default_rng(side).integers(-1, 3, (23, 31))
    regions, expected = find_regions(labels, side=side), label(labels + 1)
    assert np.array_equal(regions[:, :], expected)
    assert np.array_equal(regions[5:19, 6:], expected[5:19, 6:])
    assert regions.boxes.tolist() == [list(each.bbox) for each in regionprops(expected)]
    assert np.array_equal(regions.pixels, np.bincount(expected.ravel())[1:])
    assert np.array_equal(np.r_[-1, regions.labels][expected], labels)


@pytest.mark.parametrize("side", [8, 100])
def test_objects_that_touch_stay_apart_and_one_in_parts_stays_whole(side):
    objects = blobs(np.random.default_rng(0), (30, 40), 20) % 6 * 50
    regions = find_regions((objects > 0).astype(int), objects, [0], side)
    assert sorted(regions.objects) == [50, 100, 150, 200, 250]
    assert np.array_equal(np.r_[0, regions.objects][regions[:, :]], objects)


def test_a_map_with_no_labels_has_no_regions():
    regions = find_regions(np.full((9, 9), -1), side=4)
    assert not len(regions) and not regions[:, :].any()
    assert overlapping(regions, regions).shape == (2, 0)
