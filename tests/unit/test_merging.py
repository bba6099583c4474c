"""The merging kernels against a slow, plain version."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import watershed

from helpers import blobs
from tmseg.core.errors import DataError
from tmseg.maps.cuts import cut
from tmseg.maps.merging import merge_by_strength


def borders(regions, strength):
    found = {}
    for y, x in np.ndindex(regions.shape):
        for other in ((y + 1, x), (y, x + 1)):
            if np.less(other, regions.shape).all() and regions[other] != regions[y, x]:
                pair = frozenset((regions[other], regions[y, x]))
                found.setdefault(pair, []).append(max(strength[other], strength[y, x]) ** 0.5)
    return found


def plain_merges(regions, strength):
    """Each merge's height, and the two leaves that it is pinned to; the lowest first."""
    leaves, groups, merges = borders(regions, strength), regions.copy(), []
    while current := borders(groups, strength):
        a, b = pair = min(current, key=lambda pair: np.mean(current[pair]))
        across = [p for p in leaves if {groups[regions == leaf][0] for leaf in p} == pair]
        share = min((groups == a).mean(), (groups == b).mean())
        height = np.mean(current[pair]) ** 2 * min(share / 0.05, 1) ** 0.2
        merges.append((height, tuple(min(across, key=lambda p: np.mean(leaves[p])))))
        groups[groups == b] = a
    return sorted(merges)


@pytest.mark.parametrize("seed", range(4))
def test_merging_is_plain_average_linkage(seed):
    rng = np.random.default_rng(seed)
    regions = np.unique(blobs(rng, (18, 22), 20), return_inverse=True)[1].astype(np.int32)
    strength = rng.random(regions.shape)
    found, groups = merge_by_strength(regions, strength), regions.copy()
    expected = plain_merges(regions, strength)
    assert np.allclose(found.heights, [height for height, _ in expected])
    for done, (_, (a, b)) in enumerate(expected, 1):
        groups[groups == groups[regions == b][0]] = groups[regions == a][0]
        labels = cut(found, count=len(expected) + 1 - done)
        assert len(set(zip(labels.flat, groups.flat))) == len(set(groups.flat)) == labels.max() + 1


def test_ties_still_give_connected_regions():
    relief = np.random.default_rng(0).integers(0, 3, (40, 50)) / 2
    hierarchy = merge_by_strength(watershed(relief).astype(np.int32) - 1, relief)
    assert sorted(hierarchy.merges.flat) == list(range(2 * len(hierarchy.merges)))
    for count in (2, 30, 100):
        labels = cut(hierarchy, count=count)
        assert sum(ndimage.label(labels == i)[1] for i in range(labels.max() + 1)) == count


@pytest.mark.parametrize(
    "regions, strength",
    [
        ([[0, 2, 2]], [[0, 0, 0]]),
        ([[0, -1]], [[0, 0]]),
        ([[0.0, 1.0]], [[0, 0]]),
        ([[0, 1]], [[0, np.nan]]),
        ([[0, 1]], [[0, -1]]),
        ([[0, 1]], [[0], [1]]),
    ],
)
def test_bad_arguments_never_reach_the_kernels(regions, strength):
    with pytest.raises(DataError):
        merge_by_strength(np.array(regions), np.array(strength, float))
