"""The samplers against posteriors that are small enough to enumerate."""

from collections import Counter
from itertools import islice, product

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

import tmseg
from tmseg.topics.words.draws import (
    draw_dirichlet,
    draw_gamma,
    draw_multinomials,
    multinomial_space,
)
from tmseg.topics.words.gibbs import chain
from tmseg.topics.words.lda import LdaDocuments
from tmseg.topics.words.spatial_lda import SpatialDocuments

ALPHA, BETA, WORDS = 0.6, 0.4, 2


def evidence(counts, prior):
    width = counts.shape[1]
    each = gammaln(counts + prior).sum(axis=1) - width * gammaln(prior)
    return (each + gammaln(width * prior) - gammaln(counts.sum(axis=1) + width * prior)).sum()


def exact_posterior(tokens, documents, topics):
    """Over both count tables. A token is its word and its weight for each possible document."""
    posterior = Counter()
    for state in product(*(product(weights, range(topics)) for _, weights in tokens)):
        topic_word = np.zeros((topics, WORDS), int)
        document_topic, kernel = np.zeros((documents, topics), int), 1.0
        for (word, weights), (document, topic) in zip(tokens, state):
            topic_word[topic, word] += 1
            document_topic[document, topic] += 1
            kernel *= weights[document]
        mass = kernel * np.exp(evidence(topic_word, BETA) + evidence(document_topic, ALPHA))
        posterior[(*topic_word.ravel(), *document_topic.ravel())] += mass
    return {state: mass / posterior.total() for state, mass in posterior.items()}


def distance(documents, images, posterior, sweeps=60_000):
    """Total variation between the chain's visits and the posterior."""
    start = np.ones((WORDS, documents.document_topic.shape[1]), np.float32)
    states = chain(documents, start, 0.0, BETA, list("xyz"[:images]), 0, tmseg.Workers(1))
    visits = Counter(
        (*topic_word.ravel().tolist(), *documents.document_topic.ravel().tolist())
        for topic_word, _ in islice(states, 100, 100 + sweeps)
    )
    assert set(visits) <= set(posterior)
    return sum(abs(visits[state] / sweeps - mass) for state, mass in posterior.items()) / 2


@pytest.mark.parametrize("topics", [2, 3])
def test_lda_has_the_exact_posterior(topics):
    grids = [np.array([[0, 0, 0, 1]]), np.array([[1, 1]])]
    tokens = [(word, {image: 1.0}) for image, grid in enumerate(grids) for word in grid.ravel()]
    posterior = exact_posterior(tokens, 2, topics)
    assert distance(LdaDocuments(grids, topics, ALPHA), 2, posterior) < 0.03
    assert distance(LdaDocuments(grids, topics, 2 * ALPHA), 2, posterior, 20_000) > 0.08


@pytest.mark.parametrize(
    ("grid", "particles", "sigma"),
    [([[0, 0, 1, 1]], 1, 2.0), ([[0], [1], [1], [0]], 1, 2.4), ([[0, 1]], 2, 1.2)],
)
def test_spatial_lda_has_the_exact_posterior(grid, particles, sigma):
    grid, spacing = np.array(grid), round(sigma)
    centres = np.arange(2) * spacing + (spacing - 1) / 2
    tokens = particles * [
        (word, dict(enumerate(np.exp(-((position - centres) ** 2) / sigma**2))))
        for position, word in enumerate(grid.ravel())
    ]
    posterior = exact_posterior(tokens, 2, 2)
    assert distance(SpatialDocuments([grid], 2, ALPHA, particles, sigma), 1, posterior) < 0.03
    assert distance(SpatialDocuments([grid], 2, 3 * ALPHA, particles, sigma), 1, posterior) > 0.08


@pytest.mark.parametrize("topics", [3, 21, 40])
def test_a_sweep_draws_tokens_in_proportion(topics):
    """Long runs of one word, and more topics than one vector holds."""
    phi = np.random.default_rng(topics).dirichlet(np.ones(topics), 1).astype(np.float32)
    grid = np.zeros((200, 250), np.int16)
    for documents in LdaDocuments([grid], topics, 1.0), SpatialDocuments([grid], topics, 1.0, 3, 5):
        counts = documents.sweep(range(1), phi, np.array([7]), 0)[0]
        expected = (
            phi[0].astype(float) / phi[0].astype(float).sum() * grid.size * documents.particles
        )
        assert stats.chisquare(counts, expected).pvalue > 0.001


@pytest.mark.parametrize(("shape", "sigma"), [((23, 31), 5.0), ((9, 14), 3.7), ((30, 17), 7.2)])
def test_particles_choose_among_the_documents_around_their_patch(shape, sigma):
    """With one topic and no theta yet, only the distance kernel decides."""
    spacing, particles = round(sigma), 200
    patches = np.argwhere(np.ones(shape))
    centres = np.argwhere(np.ones(shape)[::spacing, ::spacing]) * spacing + (spacing - 1) / 2
    offsets = centres - patches[:, None]
    near = ((offsets >= -2 * spacing) & (offsets < 2 * spacing)).all(axis=-1)
    kernel = near * np.exp(-(offsets**2).sum(axis=-1) / sigma**2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    documents = SpatialDocuments([np.zeros(shape, int)], 1, 1.0, particles, sigma)
    priors = documents.patch_priors(0, np.eye(len(centres), dtype=np.float32))
    assert np.allclose((priors / priors.sum(axis=-1, keepdims=True)).reshape(kernel.shape), kernel)
    documents.sweep(range(1), np.ones((1, 1), np.float32), np.array([3]), 0)
    expected = particles * kernel.sum(axis=0)
    assert stats.chisquare(documents.document_topic[:, 0], expected).pvalue > 0.001


@pytest.mark.parametrize("rows", [1, 2, 21, 255])
def test_multinomials_lose_no_draw_and_skip_empty_weights(rows):
    rng = np.random.default_rng(rows)
    sizes = rng.integers(0, 300, 400, np.int32)
    space = multinomial_space(len(sizes), rows, sizes.sum())
    weights = 10 ** rng.uniform(-12, 0, space.weights.shape) * 10 ** rng.uniform(
        -12, 0, (400, 1, 1)
    )
    weights *= rng.random(weights.shape) < 0.5
    weights[:, 0, 3] += 1e-24
    space.weights[:] = weights
    draw_multinomials(space, sizes, 1)
    assert (space.drawn.sum(axis=(1, 2)) == sizes).all() and space.drawn.min() == 0
    assert not space.drawn[weights == 0].any()
    # The last range must end past the highest ticket.
    scaled = (space.weights * space.scales[:, None, None]).astype(np.int64)
    assert (scaled.sum(axis=(1, 2)) >= 2**30).all()


@pytest.mark.parametrize("shape", [0.02, 0.1, 0.9, 1.0, 7.5, 3000.0])
def test_gamma_draws_match_scipy(shape):
    draws = [draw_gamma(shape, stream * 7919) for stream in range(5000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.001


def test_a_tiny_prior_still_gives_distributions():
    table = draw_dirichlet(np.zeros((500, 4), np.int32), 1e-4, 1)
    assert np.allclose(table.sum(axis=1), 1) and np.allclose(table.mean(axis=0), 0.25, atol=0.07)


def test_the_trace_is_the_collapsed_likelihood():
    grids = list(np.random.default_rng(0).integers(0, 6, (3, 5, 5)))
    fit = tmseg.fit_topics(grids, 6, tmseg.LdaSettings(topics=3, iterations=15))
    expected = evidence(fit.model.topic_word, 0.01) + evidence(np.vstack(fit.document_topics), 0.1)
    assert fit.trace[:, 0].tolist() == [0, 10, 15]
    assert fit.trace[-1, 1] == pytest.approx(expected / 75)


def test_words_out_of_range_never_reach_a_kernel():
    with pytest.raises(tmseg.DataError, match="from 0 to 4"):
        tmseg.fit_topics([np.array([[5]])], 5, tmseg.LdaSettings())


def test_a_warm_up_leaves_every_particle_counted():
    grid = np.random.default_rng(0).integers(0, 4, (7, 9))
    for iterations in (0, 1, 6):
        settings = tmseg.SpatialLdaSettings(3, iterations=iterations, particles=5)
        fit = tmseg.fit_topics([grid], 4, settings)
        assert np.array_equal(fit.model.topic_word.sum(axis=0), 5 * np.bincount(grid.ravel()))
        assert fit.document_topics[0].sum() == 5 * grid.size and fit.trace[-1, 0] == iterations
