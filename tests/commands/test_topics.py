from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage import data as samples
from sklearn.cluster import KMeans

import tmseg
from helpers import as_float, blobs, painted
from tmseg.features.clustering import kmeans, nearest
from tmseg.features.handcrafted.filterbank import to_lab


@pytest.mark.parametrize("shape", [(45, 62), (1, 1), (3, 40)])
def test_the_filter_bank_matches_scipy(shape):
    image = np.random.default_rng(0).random((*shape, 3), np.float32)
    lab = to_lab(image).astype(float)
    light = lab[..., 0]
    responses = [ndimage.gaussian_filter(lab[..., c], s) for s in (1, 2, 4) for c in range(3)]
    responses += [ndimage.gaussian_laplace(light, s) for s in (1, 2, 4, 8)]
    responses += [ndimage.gaussian_filter(light, s, o) for s in (2, 4) for o in ((0, 1), (1, 0))]
    stacked = np.dstack(responses)
    expected = [
        [stacked[y : y + 6, x : x + 6].mean(axis=(0, 1)) for x in range(0, shape[1], 6)]
        for y in range(0, shape[0], 6)
    ]
    assert np.allclose(tmseg.filterbank_descriptors(image), expected, atol=1e-3)


def test_kmeans_is_as_good_as_scikit_learns_on_any_threads():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(40, 6))[rng.integers(40, size=9000)] * 2).astype(np.float32)
    points += rng.normal(size=points.shape)
    one, three = (kmeans(points, 50, np.random.default_rng(1), tmseg.Workers(n)) for n in (1, 3))
    distances = ((points[:, None] - one) ** 2).sum(axis=-1)
    assert np.array_equal(one, three)
    assert np.allclose(
        distances[np.arange(9000), nearest(points, one)], distances.min(1), atol=1e-3
    )
    assert distances.min(axis=1).sum() < 1.02 * KMeans(50, random_state=0).fit(points).inertia_


def test_an_anchor_holds_words_to_their_start():
    """Two groups of words that never touch, one of them rare."""
    rng = np.random.default_rng(0)
    grids = [rng.integers(0, 8, (20, 20)) for _ in range(9)] + [rng.integers(8, 10, (4, 4))]
    settings = tmseg.SpatialLdaSettings(
        2, beta=5, iterations=200, init="adjacency", particles=1, samples=5
    )

    def rare_share(anchor):
        fit = tmseg.fit_topics(grids, 10, replace(settings, anchor=anchor))
        return (
            np.bincount(np.ravel([fit.label(i).labels for i in range(9)]), minlength=2).min() / 3600
        )

    assert rare_share(30) < 0.01 < rare_share(0)


def words_of(images, words=200):
    descriptors = [tmseg.texture_descriptors(image) for image in images]
    flat = np.concatenate([each.reshape(-1, 7) for each in descriptors])
    book = tmseg.fit_codebook(flat, words, emphasis=tmseg.TEXTURE_EMPHASIS)
    return [book.quantize(each) for each in descriptors]


@pytest.mark.parametrize("count", range(2, 7))
def test_auto_topics_counts_the_textures_of_a_mosaic(count):
    rng = np.random.default_rng(count)
    tints = np.array([[9, 3, 3], [3, 9, 3], [4, 4, 9], [9, 9, 3], [9, 4, 9], [3, 9, 9]]) / 9
    greys = [samples.brick(), samples.grass(), samples.gravel()] * 2
    textures = np.array([grey[..., None] * tint for grey, tint in zip(greys, tints)])
    y, x = np.indices((240, 300))
    mosaics = [as_float(textures[blobs(rng, y.shape, count), y + 40 * i, x]) for i in range(5)]
    settings = tmseg.SpatialLdaSettings(topics="auto", iterations=0)
    assert tmseg.fit_topics(words_of(mosaics), 200, settings).model.settings.topics == count


@pytest.mark.parametrize(
    ("fit", "settings"),
    [
        ("fit_topics", tmseg.SpatialLdaSettings(3, iterations=200)),
        ("fit_topics", tmseg.LdaSettings(3, iterations=20, init="adjacency", samples=5)),
        ("fit_variational", tmseg.LdaSettings(3, init="adjacency")),
    ],
)
def test_a_model_finds_painted_regions_also_in_a_new_image(fit, settings):
    images, truths = zip(*(painted(seed, (120, 180)) for seed in range(5)))
    grids = words_of([as_float(image) for image in images], 15)
    fitted = getattr(tmseg, fit)(grids[:4], 15, settings)
    results = [*map(fitted.label, range(4)), fitted.model.infer(grids[4])]
    assert all(np.allclose(result.probabilities.sum(axis=-1), 1, atol=1e-4) for result in results)
    found = tmseg.match_classes([r.labels for r in results], [t[3::6, 3::6] for t in truths])
    assert found.accuracy > 0.85
