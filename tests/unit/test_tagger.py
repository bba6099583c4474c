"""The tagger's tiles, its head, and its checks on arguments."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage import data as samples

import tmseg
from helpers import arrays, as_float, painted, run, save, scores
from tmseg.boundaries import features, head, hierarchy
from tmseg.boundaries.tagger import sample_pixels, training_target
from tmseg.core.errors import DataError
from tmseg.parallel.cores import with_cores

CAT = as_float(samples.chelsea())


def use_small_tiles(monkeypatch):
    monkeypatch.setattr(features, "WHOLE_PIXELS", 1000)
    monkeypatch.setattr(features, "TILE", 28)


@pytest.mark.parametrize("name", ["local", "dinov2", "dinov2-linear"])
def test_tiles_leave_no_seam_on_any_threads(name, monkeypatch, request):
    tagger, image = tmseg.load_tagger(name), CAT[100:183, :445]
    tokens = None if name == "local" else request.getfixturevalue("needs_network").tokens(image, 10)
    whole = tagger.predict(image, tokens)
    use_small_tiles(monkeypatch)
    tiled = tagger.predict(image, tokens)
    assert 0 < np.abs(tiled - whole).mean() < 0.15 * whole.mean()
    assert np.abs(np.diff(tiled - whole, axis=1)).mean(axis=0).max() < 0.01
    assert np.array_equal(with_cores(3, lambda i: tagger.predict(i, tokens), image), tiled)


def test_training_pixels_come_from_their_own_place_in_a_tile(monkeypatch):
    evidence, image = features.FeatureSet("slides", ["brightness", "pattern"]), CAT[:50]

    def drawn():
        return sample_pixels(evidence, image, image[..., 0], 900, np.random.default_rng(0))

    whole = drawn()
    use_small_tiles(monkeypatch)
    assert all(np.array_equal(a, b) for a, b in zip(drawn(), whole))


def test_a_large_map_is_flooded_as_a_small_one(monkeypatch):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((60, 80)), 3)
    relief = np.maximum(noise - np.median(noise), 0)
    small = tmseg.build_hierarchy(relief, thin=False)
    monkeypatch.setattr(hierarchy, "WHOLE_PIXELS", 0)
    assert all(map(np.array_equal, tmseg.build_hierarchy(relief, thin=False), small))


def test_the_head_computes_what_torch_trained():
    torch = pytest.importorskip("torch")
    from head.model import Model

    torch.manual_seed(0)
    model, image = Model(), CAT[:30, :50]
    for weight in model.parameters():
        weight.data = (2 * weight.data).half().float()
    scores = np.random.default_rng(0).normal(size=(3, 5, 1536)).astype(np.float32).clip(-4, 4)
    inputs = (image - head.GREY) * head.GAIN, scores, head.likeness(scores)
    expected = model(*(torch.from_numpy(each)[None] for each in inputs))[0].detach().numpy()
    exported = model.exported(np.full(1536, 3, np.float32), np.full(1536, 2, np.float32))
    found = exported.log_odds(image, (2 * scores + 3).reshape(3, 5, 4, -1))
    assert expected.std() > 0.1 and np.allclose(found, expected, atol=1e-3)


def test_the_shipped_head_is_small_and_a_damaged_one_is_refused():
    shipped = tmseg.load_tagger("dinov2").features.head.arrays
    assert sum(array.nbytes for array in shipped.values()) < 2_000_000
    for fault in (np.zeros(5, np.float16), np.full(4, np.nan, np.float16)):
        with pytest.raises(DataError, match="damaged"):
            head.BoundaryHead(shipped | {"last.bias": fault})


def test_own_truth_trains_on_the_shipped_head(corpus, tmp_path, needs_network):
    training = "--truth", corpus.truth, "--features", "dinov2", "--sample-size", 8000
    run("maxent-train", corpus.images, *training, "-o", tmp_path / "m.npz")
    assert {"head.log_odds", "dinov2.log_odds1"} < set(tmseg.load_tagger(tmp_path / "m.npz").names)
    predicted = run("maxent-predict", corpus.images, "--model", tmp_path / "m.npz")
    found = scores("--truth", corpus.truth, "--tolerance", 0.02, stdin=predicted)
    assert found["scores"]["boundary_ods"] > 0.85


def test_a_tagger_from_0_1_0_gives_what_that_release_gave(tmp_path, needs_network):
    # Wide enough for two of the network's tiles.
    strip = np.hstack([samples.chelsea()[100:140], samples.coffee()[150:190, :280]])
    options = "--model", "dinov2-linear", "--max-side", 0, "-o", tmp_path / "found.npz"
    run("maxent-predict", save(tmp_path / "strip.png", strip), *options)
    expected = [1908, 372, 75, 57, 3382, 19, 3172, 974, 3847, 27278, 166, 233, 14, 7413, 25]
    found = arrays(tmp_path / "found.npz", "strength")["strip"][20, ::50]
    assert np.allclose(found, expected, atol=10)


EVENTS, TAGS, ONES = np.arange(8.0).reshape(2, 4), np.array([0, 1, 0, 1.0]), np.ones(4)
IMAGE, TOKENS = as_float(painted(0, (20, 30))[0]), np.zeros((2, 3, 4, 384), np.float16)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tmseg.fit_log_linear(EVENTS * np.nan, TAGS, ONES),
        lambda: tmseg.fit_log_linear(EVENTS.T, TAGS, ONES),
        lambda: tmseg.fit_log_linear(EVENTS, TAGS * 2, ONES),
        lambda: tmseg.fit_log_linear(EVENTS, TAGS, ONES * 0),
        lambda: tmseg.fit_log_linear(EVENTS, TAGS, ONES, patterns=np.arange(4) * 100),
        lambda: tmseg.fit_log_linear(EVENTS, TAGS, ONES, regularization=np.nan),
        lambda: tmseg.load_tagger().model.log_odds(EVENTS),
        lambda: tmseg.load_tagger().predict(IMAGE * np.nan),
        lambda: tmseg.load_tagger().predict(IMAGE[0, 0]),
        lambda: replace(tmseg.load_tagger(), names=["other"]).predict(IMAGE),
        lambda: tmseg.load_tagger("dinov2").predict(IMAGE),
        lambda: tmseg.load_tagger("dinov2").predict(IMAGE, TOKENS[:1]),
        lambda: tmseg.load_tagger("dinov2-linear").predict(IMAGE, TOKENS * np.nan),
        lambda: tmseg.build_hierarchy(IMAGE),
        lambda: tmseg.build_hierarchy(EVENTS),
        lambda: tmseg.build_hierarchy(EVENTS * np.nan),
        lambda: training_target([], None, (2, 4)),
        lambda: training_target([EVENTS > 0, EVENTS.T > 0], None, (2, 4)),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(DataError):
        call()
