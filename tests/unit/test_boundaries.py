import json

import numpy as np
import pytest
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

import tmseg
from helpers import ROOT, arrays, as_float, painted, pipe, refused, run, same, save, scores
from tmseg.boundaries.maxent import sigmoid
from tmseg.features.handcrafted import grey_cues
from tmseg.features.handcrafted.halfdisc import halfdisc_gradients


def test_the_slides_binary_pattern():
    grey = np.float32([[100, 101, 103], [40, 50, 80], [50, 60, 90]])
    assert grey_cues.local_binary_pattern(grey)[1, 1] == 0b11111100


def test_laws_maps_are_means_of_both_orders():
    grey = np.random.default_rng(0).random((30, 34), np.float32) * 255
    taps = {
        "L": [1, 4, 6, 4, 1],
        "E": [-1, -2, 0, 2, 1],
        "S": [-1, 0, 2, 0, -1],
        "R": [1, -4, 6, -4, 1],
    }
    energies = grey_cues.laws_energies(grey)
    for index, (a, b) in enumerate(["LE", "SR", "RR", "LR", "LS", "SS", "ES", "ER", "EE"]):
        kernel = np.outer(taps[a], taps[b])
        both = [np.abs(ndimage.correlate(grey.astype(float), k)) for k in (kernel, kernel.T)]
        expected = ndimage.uniform_filter(np.mean(both, axis=0), grey_cues.LAWS_WINDOW)
        assert np.allclose(energies[..., index], expected, rtol=1e-4)


def test_half_discs_match_a_plain_sum():
    positions = np.random.default_rng(0).integers(0, 5, (20, 60))
    found = halfdisc_gradients(positions, 5, 1)
    dy, dx = np.mgrid[-4:5, -4:5]
    disc = (dy**2 + dx**2 <= 18) & ((dy != 0) | (dx != 0))
    for o in range(8):
        # Cells within a quarter step of the diameter are on neither side.
        sine = np.sin(np.arctan2(dy, dx) - o * np.pi / 8)
        side = np.sign(sine) * (np.abs(sine) > np.sin(np.pi / 32)) * disc
        expected = 0
        for value in range(5):
            plane = (positions == value).astype(float)
            total = ndimage.correlate(plane, disc.astype(float))
            expected += ndimage.correlate(plane, side) ** 2 / (total + 0.05) / disc.sum()
        assert np.allclose(found[o], expected, atol=1e-5)


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(3, 3)) @ rng.normal(size=(3, 6000)) + 2).astype(np.float32)
    patterns = rng.integers(0, 8, 6000).astype(np.uint8)
    odds = features[0] - 0.3 * features[1] * features[2] + patterns % 2
    return (
        features,
        (rng.random(6000) < sigmoid(odds)).astype(np.float32),
        patterns,
        rng.random(6000),
    )


def test_unregularised_expectations_equal_the_training_sets(events):
    features, tags, patterns, importance = events
    model = tmseg.fit_log_linear(features, tags, importance, patterns=patterns, pairs=True)
    chances = sigmoid(model.log_odds(features, patterns))
    products = (features[:, None] * features).reshape(9, -1)
    every = np.vstack([features, products, np.eye(8)[patterns].T]) * importance / importance.sum()
    assert np.allclose(every @ chances, every @ tags, atol=2e-3)
    assert not np.allclose(every @ np.full(6000, tags.mean()), every @ tags, atol=0.1)


def test_the_linear_model_is_logistic_regression(events):
    features, tags, _, importance = events
    peer = LogisticRegression(C=1e9, tol=1e-8).fit(features.T.astype(float), tags, importance)
    found = tmseg.fit_log_linear(features, tags, importance).log_odds(features)
    assert np.allclose(found, peer.decision_function(features.T), atol=0.02)


@pytest.mark.parametrize("degrees", range(0, 180, 20))
def test_suppression_keeps_the_crest_of_a_ridge(degrees):
    y, x = np.indices((61, 61)) - 30
    offset = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    kept = (tmseg.suppress(np.exp(-(offset**2) / 8)) > 0.05)[8:-8, 8:-8]
    assert np.abs(offset[8:-8, 8:-8][kept]).max() < 0.8 and kept.sum() >= 45


def test_a_hierarchy_is_nested_and_its_contours_are_its_cuts():
    relief = ndimage.gaussian_filter(np.random.default_rng(0).random((40, 50)), 1.5)
    hierarchy = tmseg.build_hierarchy(relief)
    contours = tmseg.contour_map(hierarchy)
    for count in (1, 2, 7, 15):
        labels = tmseg.cut(hierarchy, count=count)
        assert sum(ndimage.label(labels == i)[1] for i in range(labels.max() + 1)) == count
        assert np.array_equal(tmseg.vote(labels, tmseg.cut(hierarchy, count=count + 1)), labels)
    for threshold in np.percentile(hierarchy.heights, [15, 45, 85]):
        drawn = tmseg.label_boundaries(tmseg.cut(hierarchy, threshold))
        assert np.array_equal(contours > threshold, drawn)


def test_regions_do_not_leak_through_a_gap_in_a_thin_line():
    lines = np.zeros((60, 80))
    lines[:, 40] = 1
    lines[28:31, 40] = 0
    labels = tmseg.cut(tmseg.build_hierarchy(lines), 0.4)
    assert labels.max() == 1 and labels[:, :38].std() == labels[:, 43:].std() == 0


def test_the_shipped_model_finds_painted_edges_and_none_on_a_flat_image():
    tagger, (pixels, labels) = tmseg.load_tagger(), painted(1)
    probability, edges = tagger.predict(as_float(pixels)), tmseg.label_boundaries(labels)
    assert (
        probability[edges].mean()
        > 5 * probability[~ndimage.binary_dilation(edges, iterations=6)].mean()
    )
    assert not tagger.predict(np.full((30, 30, 3), 0.4, np.float32)).any()


@pytest.mark.parametrize(
    "options", [("--config", ROOT / "configs/maxent.toml"), ("--without", "texture")]
)
def test_training_on_own_truth(corpus, tmp_path, options):
    model = tmp_path / "model.npz"
    training = (
        "maxent-train",
        corpus.images,
        "--truth",
        corpus.truth,
        "--sample-size",
        8000,
        *options,
    )
    run(*training, "-o", model)
    assert run(*training, "--jobs", 1) == model.read_bytes()
    predicted = run("maxent-predict", corpus.images, "--model", model)
    found = scores("--truth", corpus.truth, "--tolerance", 0.02, stdin=predicted)
    assert found["scores"]["boundary_ods"] > 0.75
    weights = json.loads(run("info", model, "--json"))["weights"]
    assert ("canny" in weights) != ("colour.a_disc4" in weights) and "texture.disc4" not in weights


def test_unusable_training_truth(corpus, tmp_path):
    training = "maxent-train", corpus.images / "b.png", "--truth", tmp_path, "--quiet"
    save(tmp_path / "b.png", np.zeros((72, 96), np.uint8))
    assert "no boundary pixels" in refused(*training)
    save(tmp_path / "b.png", np.zeros((50, 96), np.uint8))
    assert "96x50" in refused(*training)


def test_segment_and_pngs_give_what_the_pipe_gives(corpus, tmp_path):
    piped = pipe(["maxent-predict", corpus.images], ["regions"], ["regions", "--count", 3])
    (tmp_path / "piped.npz").write_bytes(piped)
    contours = "--method", "contours", "--features", "local", "--count", 3
    run("segment", corpus.images, *contours, "-o", tmp_path / "one.npz")
    run("maxent-predict", corpus.images, "-o", f"{tmp_path}/soft/")
    run("regions", tmp_path / "soft", "--count", 3, "-o", tmp_path / "png.npz")
    for other in ("one.npz", "png.npz"):
        assert same(arrays(tmp_path / "piped.npz"), arrays(tmp_path / other))
    assert scores("--truth", corpus.truth, stdin=piped)["scores"]["covering"] > 0.93


def test_evaluate_sees_the_thinned_map(corpus, tmp_path):
    run("maxent-predict", corpus.images, "-o", f"{tmp_path}/soft/")
    soft = scores(tmp_path / "soft", "--truth", corpus.truth)["scores"]
    assert (
        soft
        == scores("--truth", corpus.truth, stdin=run("maxent-predict", corpus.images, "--thin"))[
            "scores"
        ]
    )
    run("maxent-predict", corpus.images, "--threshold", 0.2, "-o", tmp_path / "tags.npz")
    tags = arrays(tmp_path / "tags.npz", "strength")["b"]
    assert set(np.unique(tags)) == {0, 65535} and 100 < np.count_nonzero(tags) < 350
