"""The topic functions refuse bad arguments, and large vocabularies get the small ones' answers."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import tmseg
from tmseg.topics import spectral
from tmseg.topics.words import adjacency, variational

GRID = np.arange(12).reshape(3, 4) % 5
POINTS = np.random.default_rng(0).random((40, 3))
LDA = tmseg.LdaSettings(2, iterations=2, passes=1)
ENGINES = [LDA, replace(LDA, engine="gensim"), tmseg.SpatialLdaSettings(2, iterations=2)]
BAD_GRIDS = [
    GRID + 0.5, GRID * np.nan, GRID - 1, GRID + 1, GRID + 2**16, GRID + 2**32, GRID[0], GRID[None],
    GRID[:0], GRID > 1, GRID.astype(str), [[1, 2], [3]], None,
]  # fmt: skip
BAD_POINTS = [POINTS * np.nan, POINTS * np.inf, POINTS * 1e30, POINTS[:0], POINTS[:, 0], None]
BAD_COUNTS = [0, -1, 2.5, float("nan"), "3", True, 10**9]


@pytest.mark.parametrize("settings", ENGINES)
def test_bad_words_and_positions_are_refused(settings):
    fit = tmseg.fit_topics([GRID], 5, settings)
    for grid in BAD_GRIDS:
        with pytest.raises(tmseg.DataError):
            tmseg.fit_topics([GRID, grid], 5, settings)
        with pytest.raises(tmseg.DataError):
            fit.model.infer(grid)
    for number in (1, -2, 0.0, None):
        with pytest.raises(tmseg.SettingError):
            fit.label(number)
    for number in (-1, 0.5):
        with pytest.raises(tmseg.SettingError):
            fit.model.infer(GRID, number)
    with pytest.raises(tmseg.DataError):
        replace(fit.model, topic_word=fit.model.topic_word[:1])


@pytest.mark.parametrize("count", BAD_COUNTS)
def test_bad_counts_are_refused(count):
    for call in (
        lambda: tmseg.fit_topics([GRID], count, LDA),
        lambda: tmseg.fit_topics([GRID], 5, LDA, patch=count),
        lambda: tmseg.fit_codebook(POINTS, count),
    ):
        with pytest.raises(tmseg.SettingError):
            call()


def test_keys_and_affinity_must_fit():
    for options in (
        *({"keys": keys} for keys in (["a"], [], "ab", ["a", "b", "c"])),
        *({"affinity": np.full((5, 5), value)} for value in (np.nan, -1)),
        {"affinity": np.ones((4, 4))},
    ):
        with pytest.raises(tmseg.DataError):
            tmseg.fit_topics([GRID, GRID], 5, LDA, **options)


def test_bad_descriptors_are_refused():
    book = tmseg.fit_codebook(POINTS, 4)
    for points in BAD_POINTS:
        with pytest.raises(tmseg.DataError):
            tmseg.fit_codebook(points, 1)
    for points in (*BAD_POINTS, POINTS.reshape(20, 6)):
        with pytest.raises(tmseg.DataError):
            book.quantize(points)
    for emphasis in (0, -1, np.ones(2)):
        with pytest.raises(tmseg.SettingError):
            tmseg.fit_codebook(POINTS, 4, emphasis=emphasis)


def test_any_integer_type_and_layout_gives_the_same_fit():
    rng = np.random.default_rng(0)
    for dtype in (np.uint8, np.int8, np.uint16, np.uint64, ">i4"):
        grid = rng.integers(5, size=rng.integers(1, 9, 2))
        settings = tmseg.SpatialLdaSettings(int(rng.integers(1, 9)), iterations=3, init="adjacency")
        odd, plain = (
            tmseg.fit_topics([g], 5, settings).label(0).probabilities
            for g in (np.asfortranarray(grid.astype(dtype)), grid)
        )
        assert np.array_equal(odd, plain) and np.allclose(plain.sum(axis=-1), 1, atol=1e-4)


def test_gensim_gets_the_images_in_a_seeded_random_order(monkeypatch):
    orders, bags = [], variational._Bags

    def recorded(grids):
        orders.append([grid.item() for grid in grids])
        return bags(grids)

    monkeypatch.setattr(variational, "_Bags", recorded)
    for seed in (0, 0, 1):
        tmseg.fit_topics(np.arange(20).reshape(20, 1, 1), 20, ENGINES[1], seed=seed)
    assert orders[0] == orders[1] != orders[2]
    assert orders[0] != sorted(orders[0]) == list(range(20))


@pytest.mark.parametrize("tiles", [1, 2], ids=["separate parts", "one part"])
def test_a_sparse_graph_has_the_dense_ones_spectrum(tiles, monkeypatch):
    rng, words = np.random.default_rng(0), 1200
    groups = [
        np.kron(rng.integers(4, size=(tiles, tiles)), np.ones((20, 20), int)) for _ in range(40)
    ]
    grids = [300 * each + rng.integers(300, size=each.shape) for each in groups]
    sparse = adjacency.word_graph(grids, words)
    monkeypatch.setattr(adjacency, "DENSE_WORDS", words)
    dense = adjacency.word_graph(grids, words)
    assert np.array_equal(sparse.toarray(), dense)
    expected = np.linalg.eigvalsh(spectral.normalised(dense))[::-1]
    assert np.allclose(spectral.spectrum(sparse, 6)[0], expected[:6], atol=1e-4)
    assert adjusted_rand_score(adjacency.group_words(sparse, 4), np.arange(words) // 300) == 1


def test_a_large_vocabulary_is_grouped_by_likeness():
    rng, classes = np.random.default_rng(0), np.arange(1500) % 6
    centres = rng.normal(size=(6, 32))[classes] + 0.6 * rng.normal(size=(1500, 32))
    graph = adjacency.word_graph(
        [rng.integers(1500, size=(9, 9))], 1500, adjacency.word_affinity(centres)
    )
    assert graph.nnz < 1500 * 250
    assert adjusted_rand_score(adjacency.group_words(graph, 6), classes) > 0.98
