from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

import tmseg
from helpers import blobs


def allowed_labels(grid, y, x, size, proportion):
    """What one pass may leave in a cell, straight from the paper's definition."""
    reach, own = size // 2, grid[y, x]
    top, left = max(y - reach, 0), max(x - reach, 0)
    window = grid[top : y + reach + 1, left : x + reach + 1]
    parts = ndimage.label(window == own, np.ones((3, 3)))[0]
    mass = (parts == parts[y - top, x - left]).sum()
    votes = Counter(window[window != -1].tolist()) - Counter([own])
    if own == -1 or not votes or (proportion is not None and mass / window.size >= proportion):
        return {own}
    return {label for label, count in votes.items() if count == max(votes.values())}


def random_map(rng):
    shape = rng.integers(1, 16, 2)
    ids = np.append(rng.choice(60000, rng.choice([2, 4, 90]), replace=False), -1)
    return np.where(
        rng.random(shape) < 0.6, rng.choice(ids, shape), ids[blobs(rng, shape, 3) % len(ids)]
    )


@pytest.mark.parametrize("seed", range(40))
def test_each_pass_follows_the_definition(seed):
    rng = np.random.default_rng(seed)
    grid = before = random_map(rng)
    size, proportion = int(rng.choice([3, 5, 9])), rng.choice([None, 0.1, 0.3, 0.5])
    for passes in (1, 2, 3, 4):
        if proportion is None:
            after = tmseg.frequency_mask(grid, size, passes, seed=seed)
        else:
            after = tmseg.connection_mask(grid, size, proportion, passes, seed=seed)
        for y, x in np.ndindex(grid.shape):
            assert after[y, x] in allowed_labels(before, y, x, size, proportion)
        before = after


def test_the_papers_example_is_replaced_at_a_quarter():
    # Six connected cells of 25; the one at the bottom left is not connected.
    grid = np.array(
        [[0, 0, 0, 2, 2], [0, 0, 1, 1, 2], [0, 0, 1, 1, 1], [0, 0, 0, 1, 2], [1, 0, 0, 0, 2]]
    )
    assert tmseg.connection_mask(grid, 5, 0.25, 1)[2, 2] == 0
    assert tmseg.connection_mask(grid, 5, 0.24, 1)[2, 2] == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_extreme_proportions(seed):
    grid = random_map(np.random.default_rng(seed))
    assert np.array_equal(tmseg.connection_mask(grid, 5, 0, 3), grid)
    assert np.array_equal(tmseg.connection_mask(grid, 5, 1, 3), tmseg.frequency_mask(grid, 5, 3))


def test_ties_are_fair_and_seeded():
    grid = np.array([[1, 0, 2]])
    winners = [tmseg.frequency_mask(grid, seed=seed)[0, 1] for seed in range(400)]
    assert 160 < winners.count(1) < 240 and set(winners) == {1, 2}
    assert winners[:20] == [tmseg.frequency_mask(grid, seed=seed)[0, 1] for seed in range(20)]


@pytest.mark.parametrize("width", [1, 2])
def test_auto_removes_specks_and_keeps_a_thin_object(width):
    rng = np.random.default_rng(width)
    clean = np.zeros((36, 54), int)
    clean[22:] = 1
    clean[8 : 8 + width, 5:50] = 2
    specks = (rng.random(clean.shape) < 0.04) & (clean != 2)
    noisy = np.where(specks, 3, clean)
    masked = tmseg.apply_mask(noisy, tmseg.choose_mask(noisy))
    assert (masked[clean == 2] == 2).mean() > 0.85
    assert (masked == 3).sum() < 0.25 * specks.sum()


@pytest.mark.parametrize("seed", range(5))
def test_the_vote_matches_counting(seed):
    rng = np.random.default_rng(seed)
    labels, regions = rng.integers(-1, 4, (12, 15)), blobs(rng, (12, 15), 30) * 7000 - 1
    expected = labels.copy()
    for region in set(regions.ravel()) - {-1}:
        if votes := Counter(labels[(regions == region) & (labels >= 0)].tolist()):
            expected[regions == region] = min(votes, key=lambda label: (-votes[label], label))
    assert np.array_equal(tmseg.vote(labels, regions), expected)


def test_snapping_moves_a_staircase_onto_the_edge():
    y, x = np.indices((60, 90))
    truth = (x > 20 + 0.7 * y).astype(int)
    image = np.float32([(0.8, 0.2, 0.2), (0.2, 0.3, 0.8)])[truth]
    staircase = truth[3::6, 3::6].repeat(6, axis=0).repeat(6, axis=1)
    staircase[:3, :3] = truth[:3, :3] = -1
    assert (staircase != truth).sum() > 80
    assert np.array_equal(tmseg.snap_to_edges(staircase, image), truth)
