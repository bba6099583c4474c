"""The scores against libraries and plain references."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage.metrics import variation_of_information
from skimage.morphology import thin
from sklearn import metrics

import tmseg
from helpers import blobs
from tmseg.metrics.matching import Matcher


@pytest.mark.parametrize("seed", range(10))
def test_region_scores_match_libraries(seed):
    rng = np.random.default_rng(seed)
    labels, truth = blobs(rng, (30, 40), 6) * 12000, blobs(rng, (30, 40), 5) - 1
    found, true = labels[truth >= 0], truth[truth >= 0]
    (_, false_pairs), (missed_pairs, pairs) = metrics.pair_confusion_matrix(true, found)
    covered = sum(
        (true == t).sum()
        * max(
            ((true == t) & (found == f)).sum() / ((true == t) | (found == f)).sum()
            for f in set(found)
        )
        for t in set(true)
    )
    assert tmseg.region_scores(labels, [truth]) == pytest.approx(
        {
            "pair_f1": 2 * pairs / (2 * pairs + false_pairs + missed_pairs),
            "ari": metrics.adjusted_rand_score(true, found),
            "pri": metrics.rand_score(true, found),
            "vi": variation_of_information(true, found).sum(),
            "covering": covered / true.size,
        }
    )


@pytest.mark.parametrize("labels", [np.zeros((4, 4)), np.arange(16).reshape(4, 4), np.ones((1, 1))])
def test_degenerate_truth_against_itself_is_perfect(labels):
    labels = labels.astype(int)
    perfect = {"pair_f1": 1, "ari": 1, "pri": 1, "vi": 0, "covering": 1}
    assert tmseg.region_scores(labels, [labels]) == perfect


@pytest.mark.parametrize("seed", range(10))
def test_class_scores_match_a_dense_assignment(seed):
    rng = np.random.default_rng(seed)
    topics, classes = rng.integers(2, 7, 2)
    labels = [blobs(rng, (25, 30), topics + 1) - 1 for _ in range(3)]
    truths = [blobs(rng, (25, 30), classes + 1) - 1 for _ in range(3)]
    table = np.zeros((classes + 1, topics + 1))
    np.add.at(table, (np.ravel(truths), np.ravel(labels)), 1)
    table = table[:-1][table[:-1].any(axis=1)]  # The last row and column are void's.
    rows, columns = linear_sum_assignment(table[:, :-1], maximize=True)
    common, areas = table[rows, columns], table.sum(axis=1)[rows] + table.sum(axis=0)[columns]
    assert tmseg.match_classes(labels, truths)[:3] == pytest.approx(
        (
            common.sum() / table.sum(),
            (common / (areas - common)).sum() / len(table),
            (2 * common / areas).sum() / len(table),
        )
    )


@pytest.mark.parametrize("density", [0, 0.1, 0.4, 0.6, 0.8, 0.95, 1])
def test_thinning_matches_scikit_image(density):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        mask = rng.random(rng.integers(1, 50, 2)) < density
        assert np.array_equal(tmseg.thin(mask), thin(mask))


@pytest.mark.parametrize("seed", range(40))
def test_matching_has_the_most_pairs_and_then_the_least_distance(seed):
    rng = np.random.default_rng(seed)
    predicted, true = (rng.random((24, 24)) < rng.uniform(0.03, 0.4) for _ in range(2))
    radius = rng.uniform(0.5, 4.5)
    distances = cdist(np.argwhere(true), np.argwhere(predicted))
    costs = np.where(distances <= radius, np.floor(100 * distances + 0.5), 1e7)

    def optimum(table):
        chosen = table[linear_sum_assignment(table)]
        return (chosen < 1e7).sum(), chosen[chosen < 1e7].sum()

    matched = Matcher(predicted, radius).match(np.flatnonzero(true))
    assert optimum(costs[:, matched]) == optimum(costs)
    assert matched.sum() == optimum(costs)[0]


def summary_of(strength, truth, levels=99):
    thresholds = tmseg.even_thresholds(levels)
    counts = tmseg.boundary_counts(tmseg.level_sets(strength, thresholds), [truth])
    return tmseg.summarise_boundaries([counts], thresholds), counts


def test_blank_full_and_noise_maps():
    truth = np.zeros((321, 481), bool)
    truth[:, 100] = True
    blank, _ = summary_of(np.zeros(truth.shape), truth)
    assert (blank.ods.f, blank.ois.f, blank.average_precision) == (0, 0, 0)
    full, counts = summary_of(np.ones(truth.shape), truth)
    assert full.ods.f == 0 and (counts[:, 3] == thin(np.ones(truth.shape)).sum()).all()
    noise, counts = summary_of(np.random.default_rng(0).random(truth.shape), truth)
    assert counts[:, 0].max() == 321 and 0.01 < noise.ods.f < 0.05


def test_a_doubled_line_is_matched_only_once():
    truth, strength = np.zeros((300, 300), bool), np.zeros((300, 300))
    truth[:, 100], strength[:, 99], strength[:, 102] = True, 0.9, 0.4
    summary, _ = summary_of(strength, truth, 3)
    assert np.allclose(summary.curve[:, 1:3], [[1, 0.5], [1, 1], [1, 1]])


def test_label_boundaries_follow_the_block_rule():
    labels = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 1]])
    assert tmseg.label_boundaries(labels).astype(int).tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 0]]
