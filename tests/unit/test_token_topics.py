"""The default of `segment`: topics of DINOv2's tokens."""

import pickle

import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import arrays, call, painted, same, save
from tmseg.core.settings.topics import CodebookSettings, LdaSettings, SpatialLdaSettings
from tmseg.features.backbones import content
from tmseg.features.backbones.dinov2 import Network
from tmseg.parallel import Workers
from tmseg.segmenters import topics_tokens
from tmseg.topics.sampling import sample_patches
from tmseg.topics.tokens.model import TokenTopics, fit_token_topics
from tmseg.topics.tokens.space import TokenSpace, emphasis_for, fit_space

# Large patches keep the network quick.
QUICK = "--topics", 3, "--patch", 6
WIDTH = 48


def described(rng, classes, noise=0.04):
    """Descriptors whose layers lie around one direction for each class."""
    centres = content.unit(np.random.default_rng(0).normal(size=(20, 2, WIDTH)))
    layers = content.unit(centres[classes] + noise * rng.normal(size=(len(classes), 2, WIDTH)))
    colours = np.zeros((len(classes), content.COLOURS))
    return np.hstack([layers.reshape(len(classes), -1), colours]).astype(np.float16)


def fitted(sample, topics, seed=0, jobs=1, words=60):
    means = sample.astype(np.float32).mean(axis=0, keepdims=True)
    drawn = sample_patches([("a", sample[::2]), ("b", sample[1::2])], len(sample), seed)
    return fit_token_topics(drawn, means, topics, CodebookSettings(words), seed, Workers(jobs))


@pytest.mark.parametrize("topics", [5, None], ids=["given", "auto"])
def test_every_seed_finds_the_classes_and_numbers_them_by_area(topics):
    rng = np.random.default_rng(1)
    classes = rng.choice(5, 2000, p=[0.4, 0.25, 0.17, 0.11, 0.07])
    sample = described(rng, classes)
    for seed in range(3):
        model = fitted(sample, topics, seed)
        shares = model.probabilities(sample[None], LdaSettings(iterations=0), 10)[0]
        assert shares.shape[1] == 5 and np.array_equal(shares.argmax(axis=1), classes)
    assert np.array_equal(model.weights, fitted(sample, topics, seed, jobs=3).weights)


def test_any_small_sample_gives_probabilities():
    rng = np.random.default_rng(0)
    for size, topics, words in [
        (1, 1, None),
        (1, 5, None),
        (3, None, None),
        (9, 30, 2),
        (40, 2, 1),
    ]:
        for noise in (0, 0.1):
            sample = described(rng, rng.integers(1 + 3 * bool(noise), size=size), noise)
            model = fitted(sample, topics, words=words)
            shares = model.probabilities(sample[None], SpatialLdaSettings(iterations=2), 10)
            assert np.allclose(shares.sum(axis=-1), 1) and topics in (None, shares.shape[-1])


@pytest.mark.parametrize("kind", [LdaSettings, SpatialLdaSettings])
def test_sweeps_give_a_doubtful_token_its_documents_topic(kind):
    axes = np.eye(5, 2, dtype=np.float32)
    model = TokenTopics(TokenSpace(axes, np.zeros(2, np.float32)), 5 * axes[:2])
    grid = np.tile(axes[:, 0], (7, 7, 1))
    grid[3, 3, :2] = 0.45, 0.55
    found = [model.probabilities(grid, kind(iterations=n), 10)[3, 3].argmax() for n in (0, 5)]
    assert found == [1, 0]
    grid[3, 3, -1] = 0.5  # With a colour of its own, it is a document of its own.
    kept = model.probabilities(grid, kind(iterations=5), 10)[3, 3].argmax()
    assert kept == (kind is SpatialLdaSettings)


def test_in_a_narrow_set_exposure_is_not_a_class():
    rng = np.random.default_rng(0)
    sample, bright, spot = described(rng, np.zeros(2000, int)), *rng.integers(2, size=(2, 2000))
    sample[:, -2], sample[:, -1] = bright, spot / 2
    means = np.array([sample[bright == b].mean(axis=0, dtype=np.float32) for b in (0, 1)])
    points = fit_space(sample, means)(sample)

    def apart(which):
        return np.linalg.norm(points[which == 0].mean(axis=0) - points[which == 1].mean(axis=0))

    assert emphasis_for(sample).colour > 1 and apart(spot) > 5 * apart(bright)
    assert emphasis_for(described(rng, rng.integers(20, size=500))).colour == 0


def test_smoothing_matches_a_plain_bilateral_filter():
    tokens = content.unit(np.random.default_rng(0).normal(size=(5, 9, 8))).astype(np.float32)
    flat, places = tokens.reshape(-1, 8), np.indices((5, 9)).reshape(2, -1).T
    steps = np.abs(places[:, None] - places)
    weights = np.exp((flat @ flat.T - 1) / 0.5 - (steps**2).sum(axis=-1) / 2) * (steps.max(-1) <= 2)
    assert np.allclose(content._smooth(tokens, 1.0, 0.5).reshape(-1, 8), weights @ flat, atol=1e-5)


def test_position_is_taken_out_of_the_tokens(needs_network):
    noise = np.random.default_rng(5).normal(0.5, 0.1, (160, 200)).clip(0, 1)
    tokens = needs_network.tokens(noise, 10)
    cleaned = content.content(content.position_directions(needs_network), tokens)

    def near_over_far(grid):
        grid = content.unit(grid.astype(np.float32))
        return (grid[:, 2:] * grid[:, :-2]).sum(-1).mean() - (grid[:, 10:] * grid[:, :10]).sum(
            -1
        ).mean()

    assert near_over_far(cleaned[..., 384:768]) < near_over_far(tokens[:, :, 1]) / 4


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--refine", "none", "--sampler", "lda", "--iterations", 3],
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
