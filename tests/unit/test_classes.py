"""The parts of learning, against libraries and plain references."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import jaccard_score

from helpers import as_float, painted
from tmseg.supervised import pixel_features, strokes
from tmseg.supervised.census import FOLDS, Census, Count
from tmseg.supervised.lessons import Lesson, Marks, Probes, Study
from tmseg.supervised.mixing import Mixing
from tmseg.supervised.pixel_features import PixelFeatures
from tmseg.supervised.pixel_model import GAIN, fit_pixel_model
from tmseg.supervised.ridge import Moments, Prior, scores_of
from tmseg.supervised.tokens import Scale
from tmseg.supervised.validation import Examination


@pytest.mark.parametrize("layers", [1, 4])
def test_ridge_from_sums_agrees_with_scikit_learn(layers):
    random = np.random.default_rng(0)
    tokens, masses = random.normal(1, 1, (300, 24)).astype(np.float32), random.random((300, 3))
    moments = Moments.zero(24, 3)
    for part in np.split(np.arange(300), 3):
        moments.add(tokens[part], masses[part])
    (weights,) = moments.solve(Prior(layers, 0.1))
    read, totals = tokens[:, -6 * layers :], masses.sum(axis=1)
    peer = Ridge(0.1).fit(read, masses / totals[:, None], totals / totals.sum())
    assert scores_of(weights, tokens) == pytest.approx(peer.predict(read), abs=1e-4)


def test_pixel_features_ignore_exposure_turns_and_blocks():
    image = as_float(painted(0, (130, 140))[0])
    whole = slice(0, 130), slice(0, 140)
    features = PixelFeatures(image).of(whole)
    assert len(features) == pixel_features.COUNT
    assert np.allclose(PixelFeatures(image * 0.8).of(whole), features, rtol=0.02, atol=0.01)
    turned = PixelFeatures(np.rot90(image).copy()).of(whole[::-1])
    assert np.allclose(turned, np.rot90(features, axes=(1, 2)), atol=2e-3)
    part = PixelFeatures(image).of((slice(60, 70), slice(60, 80)))
    assert part == pytest.approx(features[:, 60:70, 60:80], abs=1e-4)


def test_the_pixel_model_learns_a_curved_border_that_the_tokens_miss():
    random = np.random.default_rng(0)
    features = random.normal(3, 2, (4000, pixel_features.COUNT)).astype(np.float32)
    features[:, -1] -= 3
    classes, scores = (abs(features[:, -1]) > 1.3).astype(int), np.full((4000, 2), 0.5, np.float32)
    model = fit_pixel_model(features, scores, classes, np.arange(4000) < 3000, random)
    given = (GAIN * scores + model.correction(features, scores)).argmax(axis=1)
    assert (given == classes)[3000:].mean() > 0.9


def test_a_pixel_listens_to_the_tokens_of_its_own_colour():
    image = np.zeros((8, 32, 3), np.float32)
    image[:, 14:] = 1
    mixed = Mixing(image, (1, 4)).at(np.full(32, 4), np.arange(32)) @ np.float32([0, 0, 1, 1])
    assert (mixed[:13] < 0.1).all()
    assert (mixed[15:] > 0.9).all()


def test_a_sample_of_marks_favours_small_classes_and_keeps_their_sizes():
    mask = np.zeros((200, 200), np.int32)
    mask[:10, :20], mask[100:] = 5, -1
    random = np.random.default_rng(0)
    sample = Marks.of(mask, np.array([0, 5]), random).sample(2000, random)
    assert (sample.classes == 1).mean() > 0.05
    assert np.bincount(sample.classes, sample.weights) == pytest.approx([0.495, 0.005], rel=0.1)


def test_a_stroke_is_held_out_whole():
    mask = np.full((72, 96), -1, np.int32)
    mask[10, 5:90], mask[60, 5:90], mask[35, 5:90] = 0, 0, 1
    study = Study(None, Scale(300, mask.size), np.array([0, 1]), "strokes", probes=1000)
    probes = study(as_float(painted(0)[0]), mask, 0, np.random.default_rng(0)).probes
    assert sorted(np.unique(probes.folds[probes.classes == 0], return_counts=True)[1]) == [85, 85]
    assert len(set(probes.folds[probes.classes == 1])) == 1


def examination(classes, folds):
    probes = Probes(classes, np.ones(len(classes)), folds, np.empty(0))
    return Examination([], probes, np.ones(classes.max() + 1, bool))


def test_marks_are_ious_and_a_gain_in_one_fold_alone_is_no_lead():
    random = np.random.default_rng(0)
    classes, folds = random.integers(0, 3, 5000), np.arange(5000) % FOLDS
    exam, right = examination(classes, folds), np.eye(3)[classes]
    noisy = right + random.normal(0, 0.7, right.shape)
    plain = exam.mark(noisy)
    assert plain.ious == pytest.approx(jaccard_score(classes, noisy.argmax(axis=1), average=None))
    lucky, steady = (
        exam.mark(noisy + 9 * right * (folds == 0)[:, None]),
        exam.mark(noisy + right / 9),
    )
    assert lucky.mean > steady.mean
    assert lucky.lead(plain, 2) < 0 < steady.lead(plain, 2)


def test_fine_detail_in_the_masks_raises_the_working_size():
    mask = np.zeros((64, 2048), np.int32)
    mask[:, 1000:] = 1
    assert Census.of({"a": Count.of(mask)}).max_side == 1024
    mask[:, ::37] = 2
    assert Census.of({"a": Count.of(mask)}).max_side == 2048


def test_the_first_images_show_every_class():
    counts = {str(n): Count((9, 9), {0: 5, 1 + (n == 150): 5}, []) for n in range(200)}
    census = Census.of(counts)
    assert "150" in census.keys[:2]
    assert sorted(census.keys) == sorted(counts)


def test_a_token_keeps_its_size_between_like_images_only():
    scale = Scale(100, 100 * 100)
    assert [scale.grid((side, side)) for side in (100, 120, 1000)] == [(10, 10), (12, 12), (13, 13)]
    assert Scale(100, 100 * 100, absolute=True).grid((1000, 1000)) == (100, 100)


def test_strokes_grow_over_like_tokens_but_not_into_a_doubtful_twin():
    kinds = np.zeros((12, 24), int)
    kinds[2:6, 2:8], kinds[6:10, 2:8], kinds[2:6, 15:20], kinds[8:11, 15:20] = 1, 2, 3, 4
    kinds = kinds.ravel()
    tokens = np.tile(np.eye(5, dtype=np.float16)[kinds], 4)
    shares = np.zeros((len(kinds), 2), np.float32)
    shares[:10, 0] = shares[3 * 24 + 3, 1] = 1
    # The stroked part, the rest of that object, a doubtful twin, and a convincing one.
    guess = np.float32([0, 0.9, 0.47, 0.55, 0.85])[kinds]
    table = strokes.likeness(Lesson((12, 24), tokens, shares, np.zeros(len(kinds))))
    targets = strokes.complete(np.stack([1 - guess, guess], 1), shares, table, (12, 24))
    assert [round(targets[kinds == kind].argmax(axis=1).mean()) for kind in range(5)] == [
        0,
        1,
        1,
        0,
        1,
    ]
