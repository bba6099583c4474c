"""Online variational LDA (Hoffman, Blei and Bach, 2010), by gensim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.parallel import Workers
from tmseg.random_streams import stream_seed
from tmseg.settings import LdaSettings
from tmseg.topics.gibbs import TopicMap, TopicModel, prepare, word_counts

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


def fit_variational(
    grids: Sequence[np.ndarray],
    vocabulary: int,
    settings: LdaSettings,
    *,
    patch: int = 6,
    affinity: np.ndarray | None = None,
    seed: int = 0,
    workers: Workers | None = None,
    **_: Any,
) -> VariationalFit:
    """Fit LDA in streamed mini-batches; the arguments are those of `fit_topics`."""
    from gensim.models import LdaModel

    resolved, start, anchor = prepare(grids, vocabulary, settings, affinity, seed)
    lda = LdaModel(
        num_topics=resolved.topics,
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
    bags, tokens, trace = _Bags(grids), sum(grid.size for grid in grids), []
    for number in (workers or Workers()).track(range(settings.passes), settings.passes, "passes"):
        # Each update would otherwise count the images as new ones.
        lda.state.numdocs = 0
        lda.update(bags)
        trace.append((number + 1, lda.bound(bags) / tokens))
    return VariationalFit(
        TopicModel(resolved, patch, lda.state.sstats + anchor), np.array(trace), grids
    )
