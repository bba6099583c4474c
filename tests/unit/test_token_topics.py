"""The default of `segment`: topics of DINOv2's tokens."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from PIL import Image
from skimage import data

import tmseg
from helpers import arrays, call, painted, same, save
from tmseg.core.settings.topics import LdaSettings, SpatialLdaSettings
from tmseg.features.backbones import content
from tmseg.features.backbones.dinov2 import Network
from tmseg.parallel import Workers
from tmseg.segmenters import topics_tokens
from tmseg.topics.sampling import sample_patches
from tmseg.topics.tokens import fitting
from tmseg.topics.tokens.fitting import fit_token_topics
from tmseg.topics.tokens.judging import Scenes
from tmseg.topics.tokens.version2 import swept

# Large patches keep the network quick.
QUICK = "--topics", 3, "--patch", 6
WIDTH = 48


def described(rng, classes, noise=0.04):
    """A grid of descriptors whose layers lie around one direction for each class."""
    centres = content.unit(np.random.default_rng(0).normal(size=(20, 2, WIDTH)))
    layers = content.unit(centres[classes] + noise * rng.normal(size=(*classes.shape, 2, WIDTH)))
    colours = np.zeros((*classes.shape, content.COLOURS + content.CONTRASTS))
    return np.dstack([layers.reshape(*classes.shape, -1), colours]).astype(np.float16)


def fitted(grids, topics, seed=0, jobs=1, words=60):
    cells = [(str(number), np.concatenate(grid)) for number, grid in enumerate(grids)]
    scenes = Scenes.of([(grid, np.ones(grid.shape[:2], bool)) for grid in grids])
    drawn = sample_patches(cells, 10_000, seed)
    return fit_token_topics(drawn, scenes, topics, words, seed, Workers(jobs))


@pytest.mark.parametrize("topics", [5, None], ids=["given", "auto"])
def test_every_seed_finds_the_classes_and_numbers_them_by_area(topics):
    rng = np.random.default_rng(1)
    classes = np.tile(np.repeat(range(5), [16, 10, 7, 4, 3]), (25, 1))
    grids = [described(rng, classes) for _ in range(2)]
    for seed in range(3):
        model = fitted(grids, topics, seed)
        shares = model.probabilities(grids[0])
        assert shares.shape[2] == 5 and np.array_equal(shares.argmax(axis=2), classes)
    assert np.array_equal(model.weights, fitted(grids, topics, seed, jobs=3).weights)


def test_auto_asks_for_a_number_where_nothing_stands_apart():
    with pytest.raises(tmseg.DataError, match="no number of topics stands out"):
        fitted([described(np.random.default_rng(0), np.zeros((40, 40), int))], None)


def test_auto_finds_many_classes_and_says_when_there_are_more(caplog, monkeypatch):
    grids = [described(np.random.default_rng(0), np.tile(np.repeat(range(18), 3), (25, 1)))]
    assert fitted(grids, None, words=120).weights.shape[1] == 18 and not caplog.text
    monkeypatch.setattr(fitting, "MOST_AUTO_TOPICS", 10)
    assert fitted(grids, None, words=120).weights.shape[1] == 10 and "over 10" in caplog.text


def test_shadows_do_not_divide_things_that_the_network_tells_apart():
    """The shadow's border has all the contrast, and the early layers see only the shadow."""
    rng, classes = np.random.default_rng(0), np.tile(np.repeat(range(6), 6), (30, 1))
    shadow = np.indices(classes.shape)[0] // 5
    grid = described(rng, classes)
    grid[..., WIDTH : 2 * WIDTH] = described(rng, shadow)[..., WIDTH : 2 * WIDTH]
    grid[..., -1] = rng.normal(2 * (shadow % 2) - 1, 0.5)
    labels = fitted([grid], 6).probabilities(grid).argmax(axis=2)
    assert tmseg.match_classes([labels], [classes]).accuracy == 1


def test_small_objects_are_whole_if_their_borders_lie_on_edges():
    spots = np.kron(np.random.default_rng(0).integers(2, size=(15, 15)), np.ones((2, 2), int))
    colours, visible = np.dstack([spots] * content.CONTRASTS), np.ones(spots.shape, bool)
    on_edges, astray = (Scenes.of([(each, visible)]) for each in (colours, colours[::-1, ::-1]))
    assert on_edges.wholeness(spots.ravel(), excused=1) == 1
    assert on_edges.wholeness(spots.ravel(), excused=0) < 0.7
    assert astray.wholeness(spots.ravel(), excused=1) < 0.9


def test_any_small_sample_gives_probabilities():
    rng = np.random.default_rng(0)
    small = (1, 1, None), (1, 5, None), (3, 2, None), (9, 30, 2), (40, 2, 1)
    for (size, topics, words), noise in product(small, (0, 0.1)):
        grid = described(rng, rng.integers(1 + 3 * bool(noise), size=(1, size)), noise)
        shares = fitted([grid], topics, words=words).probabilities(grid)
        assert np.allclose(shares.sum(axis=-1), 1) and topics == shares.shape[-1]


@pytest.mark.parametrize("kind", [LdaSettings, SpatialLdaSettings])
def test_a_stored_models_sweeps_give_a_doubtful_token_its_documents_topic(kind):
    shares, colours = np.tile(np.float32([0.99, 0.01]), (7, 7, 1)), np.zeros((7, 7, 3))
    shares[3, 3] = 0.4, 0.6
    assert [swept(shares, colours, kind(iterations=n), 10)[3, 3].argmax() for n in (0, 5)] == [1, 0]
    colours[3, 3, -1] = 0.5  # With a colour of its own, it is a document of its own.
    kept = swept(shares, colours, kind(iterations=5), 10)[3, 3].argmax()
    assert kept == (kind is SpatialLdaSettings)


def test_exposure_is_not_a_class():
    rng, spot = np.random.default_rng(0), np.tile(np.arange(20) < 8, (20, 1))
    grids = [described(rng, np.zeros((20, 20), int)) for _ in range(6)]
    for number, grid in enumerate(grids):
        grid[..., -4], grid[..., -1] = 2 * (number % 2), 2 * spot - 0.8
    model = fitted(grids, 2)
    assert all(np.array_equal(model.probabilities(grid).argmax(axis=2), spot) for grid in grids)


def test_a_class_that_fills_whole_images_is_a_class(needs_network):
    rng = np.random.default_rng(0)
    corners = rng.integers(380, size=(4, 2))
    textures = data.brick(), data.grass(), data.gravel()
    tiles = [each[y : y + 128, x : x + 128] for each in textures for y, x in corners]
    labels = list(tmseg.segment(tiles, topics=3, patch=8).values())
    truths = [np.full((128, 128), number // 4) for number in range(12)]
    assert tmseg.match_classes(labels, truths).accuracy > 0.95


def test_unrelated_photographs_are_each_divided(needs_network):
    photographs = [each[::2, ::2] for each in (data.astronaut(), data.coffee(), data.rocket())]
    for labels in tmseg.segment(photographs, topics=3).values():
        assert np.bincount(labels.ravel()).max() < 0.99 * labels.size


def test_smoothing_matches_a_plain_bilateral_filter():
    rng = np.random.default_rng(0)
    tokens = content.unit(rng.normal(size=(5, 9, 8))).astype(np.float32)
    colours = rng.normal(size=(5, 9, 3)).astype(np.float32)
    places = np.column_stack([*np.indices((5, 9)).reshape(2, -1), colours.reshape(-1, 3)])
    steps, flat = np.abs(places[:, None] - places), tokens.reshape(-1, 8)
    distances = (steps**2).sum(axis=-1) / 2
    near = (steps[..., :2].max(axis=-1) <= 2) & (distances <= 4.5)
    expected = (np.exp((flat @ flat.T - 1) / 0.5 - distances) * near) @ flat
    assert np.allclose(
        content.smooth(tokens, colours, 1.0, 0.5).reshape(-1, 8), expected, atol=1e-5
    )


def test_thinning_leaves_a_small_grid_alone_and_a_large_one_much_the_same(needs_network):
    photograph = data.coffee() / np.float32(255)
    for grid, least in ((12, 18), 0.99), ((28, 42), 0.9):
        networks = needs_network, replace(needs_network, thinned=True)
        whole, thinned = (each.grid_tokens(photograph, *grid).astype("f4") for each in networks)
        assert (content.unit(whole) * content.unit(thinned)).sum(-1).mean((0, 1)).min() > least
    assert np.array_equal(whole[:, :, 0], thinned[:, :, 0]) and not np.allclose(whole, thinned)


def test_position_is_taken_out_of_the_tokens(needs_network):
    noise = np.random.default_rng(5).normal(0.5, 0.1, (160, 200)).clip(0, 1)
    tokens = needs_network.tokens(noise, 10)
    cleaned = content.placeless_layers(content.position_directions(needs_network), tokens)

    def near_over_far(grid):
        grid = content.unit(grid.astype(np.float32))
        return (grid[:, 2:] * grid[:, :-2]).sum(-1).mean() - (grid[:, 10:] * grid[:, :10]).sum(
            -1
        ).mean()

    assert near_over_far(cleaned[:, :, 1]) < near_over_far(tokens[:, :, 1]) / 4


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--refine", "none"],
        ["--count", 9, "--words", 30],
    ],
)
def test_a_fit_labels_as_its_saved_model_does(
    corpus, tmp_path, options, needs_network, monkeypatch
):
    """One image is left out of the fit, as in a large set."""
    monkeypatch.setattr(topics_tokens, "FITTED_IMAGES", 3)
    passes = counted_passes(needs_network, monkeypatch)
    model, fit, again = (tmp_path / f"{name}.npz" for name in ("model", "fit", "again"))
    call("segment", corpus.images, *QUICK, *options, "-j", 1, "--save-model", model, "-o", fit)
    assert len(passes) == 4
    call("segment", corpus.images, "--model", model, "-j", 3, "-o", again)
    assert fit.read_bytes() == again.read_bytes() and len(arrays(model)) == 3
    labels = {
        record.key: record.geometry.expand(record.arrays["labels"])
        for record in tmseg.open_artifact(fit)
    }
    truths = [np.asarray(Image.open(corpus.truth / f"{key}.png")) for key in labels]
    assert tmseg.match_classes(labels.values(), truths).accuracy > (0.9 if options else 0.98)
    assert np.array_equal(tmseg.load(model).predict(corpus.images / "b.png"), labels["b"])


def test_regions_come_from_the_same_pass(needs_network, monkeypatch, tmp_path):
    passes = counted_passes(needs_network, monkeypatch)
    image, truth = painted(1, (100, 324))
    labels = tmseg.segment(image, topics=3, refine="regions")
    assert len(passes) == 1 and tmseg.match_classes([labels], [truth]).accuracy > 0.9


def test_transparent_pixels_take_no_topic(needs_network, tmp_path):
    image, truth = painted(1)
    clear = np.zeros((72, 96, 4), np.uint8)
    save(tmp_path / "in/cut.png", np.hstack([np.dstack([image, np.full_like(truth, 255)]), clear]))
    save(tmp_path / "in/clear.png", clear)
    labels = tmseg.segment(tmp_path / "in", topics=3, patch=6, mask=False)
    assert (labels["cut"][:, 96:] == tmseg.VOID).all() and (labels["clear"] == tmseg.VOID).all()
    assert (tmseg.segment(tmp_path / "in/clear.png", patch=12) == tmseg.VOID).all()
    assert tmseg.match_classes([labels["cut"][:, :96]], [truth]).miou > 0.9


def test_a_saved_model_can_be_named_and_masked(corpus, tmp_path, needs_network):
    model, named, out = (tmp_path / f"{name}.npz" for name in ("model", "named", "out"))
    call("segment", corpus.images, *QUICK, "--save-model", model, "-o", out)
    plain = arrays(out)
    call("relabel", model, "--truth", corpus.truth, "-o", named)
    truth = np.asarray(Image.open(corpus.truth / "b.png"))
    assert (tmseg.load(named).predict(corpus.images / "b.png") == truth).mean() > 0.97
    call("segment", corpus.images, "--model", model, "--mask", "-o", out)
    assert arrays(out)["b"].shape == truth.shape and not same(arrays(out), plain)


def test_resume_keeps_the_topics(corpus, tmp_path, needs_network):
    first = [corpus.images / f"{key}.png" for key in "ab"]
    out, model = f"{tmp_path}/out/", tmp_path / "model.npz"
    call("segment", *first, *QUICK, "--save-model", model, "-o", out)
    call("segment", corpus.images, *QUICK, "-o", out, "--resume")
    expected = pickle.loads(pickle.dumps(tmseg.load(model))).predict(corpus.images / "d.png")
    assert np.array_equal(Image.open(tmp_path / "out/d.png"), expected)
    with np.load(model) as stored:
        np.savez(tmp_path / "bad.npz", **dict(stored) | {"emissions": stored["emissions"][1:]})
    with pytest.raises(tmseg.DataError, match="damaged"):
        tmseg.load(tmp_path / "bad.npz")


def counted_passes(network, monkeypatch):
    """A list that grows with each pass over an image. The pass over noise is done beforehand."""
    positions = topics_tokens.position_directions(network)
    monkeypatch.setattr(topics_tokens, "position_directions", lambda _: positions)
    passes, joined = [], Network._joined
    monkeypatch.setattr(Network, "_joined", lambda *given: passes.append(1) or joined(*given))
    return passes
