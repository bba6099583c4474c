"""From cells to pixels, on painted images whose answer is plain."""

import cv2
import numpy as np
import pytest

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.features.handcrafted.filterbank import patch_means
from tmseg.maps.pairs import Axis, spread
from tmseg.maps.upsampling import enlarge_labels, label_pixels

COLOURS = np.array([[40, 90, 200], [220, 180, 40], [30, 140, 50]])


def scene(scale):
    """A disc and a slanted bar: the truth, the noisy picture, and a 96 x 128 working copy."""
    truth = np.zeros((96 * scale, 128 * scale), np.uint8)
    cv2.circle(truth, (45 * scale, 45 * scale), 27 * scale, 1, -1)
    cv2.line(truth, (95 * scale, 0), (115 * scale, 96 * scale), 2, 9 * scale)
    noise = np.random.default_rng(0).normal(0, 4, (*truth.shape, 3))
    full = (COLOURS[truth] + noise).clip(0, 255).astype(np.uint8)
    return truth, full, cv2.resize(full, (128, 96), interpolation=cv2.INTER_AREA) / np.float32(255)


def shrunk(truth):
    shares = np.eye(3, dtype=np.float32)[truth]
    return cv2.resize(shares, (128, 96), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("scale", [1, 3, 7])
def test_outlines_follow_the_image_and_not_the_grid(scale):
    truth, full, image = scene(scale)
    labels = label_pixels(patch_means(shrunk(truth), 7), 7, image, full if scale > 1 else None)
    assert labels.dtype == np.int32
    assert (labels != truth).mean() < 0.004


@pytest.mark.parametrize("scale", [3, 7])
def test_enlarged_labels_lose_their_staircase(scale):
    truth, full, image = scene(scale)
    small = shrunk(truth).argmax(axis=-1)
    staircase = small.repeat(scale, 0).repeat(scale, 1)
    errors = (enlarge_labels(small * 100_000, image, full) != truth.astype(int) * 100_000).sum()
    assert errors < (staircase != truth).sum() / 3


@pytest.mark.parametrize("size", [(25, 38), (40, 60), (60, 90), (200, 300)])
def test_void_and_thin_lines_survive_without_any_edge_to_hold_them(size):
    labels = np.zeros((20, 30), np.int32)
    labels[:, 12], labels[:5, :5] = 7, VOID
    image = np.full((20, 30, 3), 0.5, np.float32)
    large = enlarge_labels(labels, image, np.full((*size, 3), 128, np.uint8))
    assert (large == 7).any(axis=1).all()
    assert (large == VOID).mean() == pytest.approx((labels == VOID).mean(), rel=0.15)


def test_an_object_of_one_cell_survives():
    image = np.full((64, 64, 3), 0.2, np.float32)
    image[25:31, 25:31] = 0.9
    probabilities = np.tile(np.float32([0.95, 0.05]), (8, 8, 1))
    probabilities[3, 3] = 0.3, 0.7
    labels = label_pixels(probabilities, 8, image)
    assert labels[26:30, 26:30].all()
    assert labels.sum() <= 64


def test_spreading_agrees_with_a_plain_weighted_mean():
    random = np.random.default_rng(1)
    shares = random.dirichlet([1, 1, 1], (4, 5)).astype(np.float32)
    colours, lab = (random.integers(100, 140, (*s, 3), np.uint8) for s in ((4, 5), (12, 15)))
    ids = np.argsort(-shares).astype(np.int32)
    axes = Axis.even(12, 4), Axis.even(15, 5)
    pairs = spread(ids, np.take_along_axis(shares, ids, -1), colours, lab, axes, 0.8)
    rows, columns = np.indices((4, 5))
    for y, x in np.ndindex(12, 15):
        near = (abs(rows - y // 3) <= 2) & (abs(columns - x // 3) <= 2)
        apart = (rows + 0.5 - (y + 0.5) / 3) ** 2 + (columns + 0.5 - (x + 0.5) / 3) ** 2
        unlike = (((colours - lab[y, x].astype(float)) * [100 / 255, 1, 1]) ** 2).sum(axis=-1)
        weights = near * np.exp(-apart / 2 / 0.8**2) * (1 + unlike / 100) ** -1.5
        scores = np.tensordot(weights, shares, 2)
        runner_up, best = np.sort(scores)[-2:]
        assert pairs.first[y, x] == scores.argmax()
        assert pairs.margin[y, x] == pytest.approx(
            (best - runner_up) / (best + runner_up), abs=1e-4
        )


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (33, 2), (17, 23)])
def test_any_shape_gets_a_class_in_every_pixel(shape):
    random = np.random.default_rng(2)
    image = random.random((*shape, 3), np.float32)
    full = random.integers(0, 256, (shape[0] * 5 + 1, shape[1] * 5, 3), np.uint8)
    probabilities = random.dirichlet(np.ones(6), (-(-shape[0] // 4), -(-shape[1] // 4)))
    labels = label_pixels(probabilities, 4, image, full)
    assert labels.shape == full.shape[:2]
    assert set(np.unique(labels)) <= set(range(6))


def test_a_grid_of_another_size_is_refused():
    with pytest.raises(DataError, match="do not fit"):
        label_pixels(np.ones((3, 3, 2)), 4, np.zeros((8, 8, 3), np.float32))
