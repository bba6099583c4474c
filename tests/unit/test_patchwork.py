"""Truth of a few patches, on images whose pixels do or do not tell their class."""

import numpy as np
import pytest

import tmseg
from tmseg.supervised.crops import TrainingImage
from tmseg.supervised.patchwork import patchwork
from tmseg.supervised.prospects import Prospects


def test_a_river_that_is_taught_from_a_few_points_keeps_its_width():
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:160, :160]
    river = np.abs(rows - 80 - 40 * np.sin(columns / 20)) < 1.5
    spectra = random.uniform(0.3, 0.7, (2, 6))
    image = np.float32(spectra[river * 1] + random.normal(0, 0.02, (160, 160, 6)))
    truth = np.full(river.shape, tmseg.VOID)
    truth[river & (columns % 30 == 5)] = 1
    truth[(rows % 140 < 5) & (columns % 50 < 5)] = 0
    model = tmseg.learn([image], [truth], features="texture")
    found = model.predict(image) == 1
    assert (found & river).sum() / (found | river).sum() > 0.9


@pytest.mark.parametrize("gap, told", [(10, True), (0, False)])
def test_pixels_tell_only_where_they_beat_the_read_out(gap, told):
    random = np.random.default_rng(0)
    labels, folds = random.integers(2, size=(32, 32)), np.arange(64).reshape(8, 8) % 5
    bands = np.float32(gap * labels[..., None] + random.normal(size=(32, 32, 4)))
    mostly_right = np.eye(2)[labels ^ (random.random((32, 32)) < 0.2)]
    image = TrainingImage(bands, labels.astype(np.int16), (mostly_right, mostly_right))
    assert Prospects.of([image], [folds]).bands_tell_the_class == told


@pytest.mark.parametrize("width, is_fine", [(1, True), (24, False)])
def test_only_errors_of_detail_are_left_to_a_head(width, is_fine):
    labels = np.zeros((64, 64), np.int16)
    labels[:, 8 : 8 + width] = 1
    bands = np.random.default_rng(0).random((64, 64, 3), "f4")
    misses_half = np.eye(2, dtype="f4")[labels * (np.arange(64) % 32 < 16)[:, None]]
    image = TrainingImage(bands, labels, (misses_half, misses_half))
    prospects = Prospects.of([image], [np.arange(256).reshape(16, 16) % 5])
    assert prospects.too_fine == is_fine and prospects.are_worth_a_head == is_fine


def test_a_patchwork_fills_the_void_and_leaves_the_truth():
    labels = np.full((64, 64), tmseg.VOID)
    labels[:9] = 7
    patches = [(kind, np.full((3, 2), kind, np.float32)) for kind in (1, 2, 3)]
    bands = np.full((64, 64, 2), 7, np.float32)
    bands, filled = patchwork(bands, labels, patches, np.random.default_rng(0))
    assert (filled[:9] == 7).all() and set(filled[9:].ravel()) == {1, 2, 3}
    assert np.array_equal(bands[..., 0], filled)
