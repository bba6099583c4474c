"""Online variational LDA (Hoffman, Blei and Bach, 2010), by gensim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tmseg.core.random_streams import generator, stream_seed
from tmseg.core.settings.topics import LdaSettings
from tmseg.parallel import Workers
from tmseg.topics.words.checks import check_count
from tmseg.topics.words.gibbs import Start, TopicMap, TopicModel, word_counts

_CHUNK = 64
_THETA_STEPS = 100


@dataclass(frozen=True)
class _Bags:
    """Bags of words, made one at a time as gensim asks for them."""

    grids: Sequence[np.ndarray]

    def __len__(self) -> int:
        return len(self.grids)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for grid in self.grids:
            words, counts = np.unique(grid, return_counts=True)
            yield list(zip(words.tolist(), counts.tolist()))


@dataclass(frozen=True)
class VariationalFit:
    """The same results as a `TopicFit`; the trace holds the bound per token after each pass."""

    model: TopicModel
    trace: np.ndarray
    grids: Sequence[np.ndarray]

    def label(self, image: int) -> TopicMap:
        """Each patch's likeliest topic under the mean-field posterior."""
        from gensim.matutils import dirichlet_expectation

        check_count("image", image, -len(self.grids), len(self.grids) - 1)
        words, settings = self.grids[image], self.model.settings
        log_phi = dirichlet_expectation(self.model.topic_word + settings.beta).T
        phi = np.exp(log_phi - log_phi.max(axis=1, keepdims=True)) + 1e-100
        counts = np.bincount(words.ravel(), minlength=len(phi))
        # gensim's own inference starts at random, so its result would depend on the call order.
        gamma = np.ones(phi.shape[1])
        for _ in range(_THETA_STEPS):
            joint = phi * np.exp(dirichlet_expectation(gamma))
            joint /= joint.sum(axis=1, keepdims=True)
            gamma = settings.alpha + counts @ joint
        return TopicMap(
            joint.argmax(axis=1).astype(np.int32)[words], joint.astype(np.float32)[words]
        )


def fit_online(
    grids: Sequence[np.ndarray], begin: Start, patch: int, seed: int, workers: Workers
) -> VariationalFit:
    """Fit LDA in streamed mini-batches, on checked arguments; see `fit_topics`."""
    from gensim.models import LdaModel

    settings, start, anchor = begin
    assert isinstance(settings, LdaSettings)
    vocabulary = len(start)
    lda = LdaModel(
        num_topics=settings.topics,
        id2word={word: str(word) for word in range(vocabulary)},
        alpha=settings.alpha,
        eta=settings.beta + anchor if anchor.any() else settings.beta,
        chunksize=_CHUNK,
        eval_every=None,
        random_state=stream_seed(seed, "gensim") % 2**32,
        dtype=np.float64,
    )
    if settings.init == "adjacency":
        lda.state.sstats = start.T * word_counts(grids, vocabulary)
        lda.sync_state()
    rng, tokens, trace = generator(seed, "order"), sum(grid.size for grid in grids), []
    for number in workers.track(range(settings.passes), settings.passes, "passes"):
        # Online LDA assumes random mini-batches, but files are often sorted by subject.
        bags = _Bags([grids[image] for image in rng.permutation(len(grids))])
        # Each update would otherwise count the images as new ones.
        lda.state.numdocs = 0
        lda.update(bags)
        trace.append((number + 1, lda.bound(bags) / tokens))
    return VariationalFit(
        TopicModel(settings, patch, lda.state.sstats + anchor), np.array(trace), grids
    )
