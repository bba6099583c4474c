import tomllib

import numpy as np
import pytest
from scipy import ndimage
from skimage import data as samples
from skimage.measure import label
from skimage.segmentation import slic
from sklearn.mixture import GaussianMixture

import tmseg
from helpers import ROOT, arrays, as_float, blobs, painted, run, same, save, scores
from tmseg.mixtures import contrast
from tmseg.mixtures.gaussian import RIDGE, MixtureFitter
from tmseg.mixtures.pixel_features import pixel_features
from tmseg.mixtures.segmentation import choose_mixture, sample_pixels
from tmseg.mixtures.superpixels import find_superpixels

CONFIG = ROOT / "configs/superpixel-gmm.toml"
TABLE = tomllib.loads(CONFIG.read_text())["superpixel-gmm"]
SOURCE = tmseg.MixtureSettings(**{name.replace("-", "_"): v for name, v in TABLE.items()})
VARIATIONAL = tmseg.MixtureSettings(mixture="variational")


@pytest.fixture
def clusters():
    rng = np.random.default_rng(0)
    parts = [rng.normal(size=(900, 4)) @ rng.normal(size=(4, 4)) + 9 * i for i in range(3)]
    return np.concatenate(parts).astype(np.float32)


def test_em_and_bic_match_scikit_learn(clusters):
    peer = GaussianMixture(3, reg_covar=RIDGE, random_state=0).fit(clusters.astype(float))
    mixture, likelihood = MixtureFitter(clusters).fit(3, np.random.default_rng(0))
    assert likelihood == pytest.approx(peer.score(clusters), abs=1e-3)
    assert (
        tmseg.region_scores(mixture.predict(clusters)[None], [peer.predict(clusters)[None]])["ari"]
        > 0.999
    )
    settings = tmseg.MixtureSettings("1-6", penalty=1, bic_size=0)
    chosen, bic = choose_mixture(clusters, 9, settings, np.random.default_rng(0))
    assert len(chosen.weights) == 3 and bic[3] == pytest.approx(peer.bic(clusters), abs=5)


def test_a_variational_mixture_prunes_spare_classes(clusters):
    assert len(choose_mixture(clusters, 9, VARIATIONAL, np.random.default_rng(0))[0].weights) == 3


@pytest.mark.parametrize("share", [0.001, 0.1, 1])
def test_each_superpixel_gives_its_share(share):
    rng = np.random.default_rng(0)
    superpixels = blobs(rng, (50, 60), 20)
    sampled = sample_pixels(superpixels, share, rng)
    expected = np.maximum(np.rint(share * np.bincount(superpixels.ravel())), 1)
    assert np.array_equal(np.bincount(superpixels.ravel()[sampled]), expected)
    assert len(set(sampled)) == len(sampled)


def test_superpixels_are_connected_and_fit_the_image_as_well_as_scikit_images():
    image = as_float(samples.astronaut()[::2, ::2])
    ours, theirs = find_superpixels(image, 300), slic(image, 300, 10)

    def error(parts):
        planes = np.moveaxis(image, -1, 0)
        return sum(
            ((p - ndimage.mean(p, parts, np.arange(parts.max() + 1))[parts]) ** 2).sum()
            for p in planes
        )

    assert label(ours + 1, connectivity=1).max() == ours.max() + 1
    assert 0.8 < ours.max() / theirs.max() < 1.25 and error(ours) < 1.1 * error(theirs - 1)


def test_contrast_in_bands_equals_contrast_of_the_whole(monkeypatch):
    image = as_float(painted(0, (150, 60))[0])
    whole = contrast.contrast(image)
    monkeypatch.setattr(contrast, "BAND_PIXELS", 1)
    np.testing.assert_allclose(contrast.contrast(image), whole, atol=1e-4)


def test_the_eleven_features():
    pixels, labels = painted(0)
    features = pixel_features("source", as_float(pixels), labels.astype(int), slice(None))
    assert np.allclose(
        features[:, :3], (pixels / pixels.sum(-1, keepdims=True)).reshape(-1, 3), atol=1e-4
    )
    assert np.allclose(features[:, 3:].mean(axis=0), 0, atol=1e-3)
    assert np.allclose(features[:, 3:].std(axis=0), 1, atol=1e-3)
    assert len(np.unique(features[:, 9:], axis=0)) == 3


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("settings", [tmseg.MixtureSettings(), SOURCE, VARIATIONAL])
def test_degenerate_images(settings):
    rng = np.random.default_rng(0)
    for level in (0, 0.5, 1):
        assert not tmseg.superpixel_gmm(
            np.full((40, 50, 3), level, np.float32), settings
        ).labels.any()
    halves = (np.indices((60, 80))[1] >= 40).astype(int)
    two = tmseg.superpixel_gmm(np.float32([(1, 0, 0), (0, 0, 0)])[halves], settings)
    assert tmseg.region_scores(two.labels, [halves])["ari"] > 0.85
    grey = rng.random((30, 30, 1), np.float32).repeat(3, axis=2)
    for image in (grey, *(rng.random((*s, 3), np.float32) for s in ((5, 5), (1, 1), (1, 30)))):
        result = tmseg.superpixel_gmm(image, settings)
        assert result.labels.min() >= 0 and np.isfinite([*result.bic.values()]).all()


def test_the_command_records_k_and_equals_segment(corpus, tmp_path):
    run("superpixel-gmm", corpus.images, "-o", tmp_path / "own.npz")
    assert run("segment", corpus.images, "--method", "gmm") == (tmp_path / "own.npz").read_bytes()
    notes = tmseg.open_artifact(tmp_path / "own.npz").load("a").notes
    assert notes["classes"] == int(min(notes["bic"], key=notes["bic"].get))
    found = scores(tmp_path / "own.npz", "--truth", corpus.truth)["scores"]
    assert found["covering"] > 0.97 and "miou" not in found


def test_own_superpixels_and_refine_share_the_vote(corpus, tmp_path):
    shared = corpus.images, "--config", CONFIG, "--regions", corpus.truth, "--sample", 1
    run("superpixel-gmm", *shared, "-o", tmp_path / "voted.npz")
    unvoted = run("superpixel-gmm", *shared, "--no-vote")
    run("refine", "--regions", corpus.truth, "-o", tmp_path / "refined.npz", stdin=unvoted)
    assert same(arrays(tmp_path / "voted.npz"), arrays(tmp_path / "refined.npz"))


@pytest.mark.parametrize("method", ["gmm", "contours", "topics"])
@pytest.mark.usefixtures("needs_network")
def test_a_large_flat_image_is_one_segment(method, tmp_path):
    path = save(tmp_path / "flat.png", np.full((600, 777, 3), (90, 131, 77), np.uint8))
    run("segment", path, "--method", method, "-o", tmp_path / "out.npz")
    assert len(np.unique(arrays(tmp_path / "out.npz")["flat"])) == 1
