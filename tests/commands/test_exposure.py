"""A model of classes, on images whose exposure or content is not what it was taught."""

import logging

import numpy as np
import pytest

import tmseg

QUICK = {"features": "texture", "tokens": 300, "steps": 10, "jobs": 1}


def spots(seed, count=12):
    """Bright discs on a noisy ground, in 16 bits, and their mask."""
    random, (rows, columns) = np.random.default_rng(seed), np.indices((128, 128))
    mask = np.zeros((128, 128), np.uint8)
    for row, column in random.integers(10, 118, (count, 2)):
        mask[(rows - row) ** 2 + (columns - column) ** 2 < 64] = 1
    return np.uint16(300 + 1200.0 * mask + random.normal(0, 40, mask.shape)), mask


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("exposure") / "model.npz"
    tmseg.learn(*map(list, zip(*map(spots, range(3)))), output=path, **QUICK)
    return tmseg.load(path)


@pytest.mark.parametrize(
    ("gain", "offset", "slope"), [(1, 0, 0), (0.25, 0, 0), (20, 0, 0), (1, 2000, 0), (1, 0, 900)]
)
def test_gain_offset_and_a_sloping_ground_change_no_label(model, gain, offset, slope, caplog):
    image, mask = spots(9)
    changed = np.uint16(image * float(gain) + offset + np.linspace(0, slope, 128))
    with caplog.at_level(logging.WARNING):
        labels = tmseg.segment({"a": changed}, model=model, jobs=1)["a"]
    assert (labels == mask).mean() > 0.98 and not caplog.text


def test_all_the_planes_of_a_dark_stack_get_the_taught_exposure(model):
    stack, masks = (np.stack(each) for each in zip(spots(7, 0), spots(8), spots(9)))
    assert (model.predict(stack // 4, axes="ZYX") == masks).mean() > 0.98


def test_an_image_of_only_background_is_not_stretched(model):
    assert not model.predict(spots(9, count=0)[0]).any()


def test_classes_that_differ_only_in_brightness_keep_it():
    random, mask = np.random.default_rng(0), np.indices((96, 96))[1] // 32
    levels = np.array([50, 120, 190])
    model = tmseg.learn(np.uint8(levels[mask] + random.normal(0, 6, mask.shape)), mask, **QUICK)
    for kind, level in enumerate(levels):
        assert (model.predict(np.uint8(random.normal(level, 6, mask.shape))) == kind).mean() > 0.95


def test_an_image_unlike_the_taught_ones_is_named(model, caplog):
    static = np.random.default_rng(0).integers(200, 1600, (128, 128), np.uint16)
    with caplog.at_level(logging.WARNING):
        tmseg.segment({"usual": spots(9)[0], "static": static}, model=model, jobs=1)
    assert "1 of 2 images are unlike all that was taught" in caplog.text
    assert caplog.text.strip().endswith(": static")


def test_learn_depends_only_on_the_band_that_it_needs_and_says_so(caplog):
    image, mask = spots(0)
    bands = np.dstack([spots(1, 0)[0], image, spots(2, 0)[0], spots(3, 0)[0]])
    with caplog.at_level(logging.INFO, "tmseg"):
        tmseg.learn(bands, mask, axes="YXC", **QUICK | {"steps": 40})
    said = caplog.text.split("one band is blank: ")[1].splitlines()[0]
    changes = [int(each.split()[-1].rstrip("%")) for each in said.split(", ")]
    assert changes[1] > 40 and max(changes[:1] + changes[2:]) < 25
