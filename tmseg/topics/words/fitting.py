"""Fitting a topic model to grids of words, with either engine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tmseg.core.errors import SettingError
from tmseg.core.settings.topics import LdaSettings, TopicSettings
from tmseg.parallel import Workers
from tmseg.topics.spectral import Graph
from tmseg.topics.words.checks import as_grids, as_keys, check_affinity, check_count
from tmseg.topics.words.gibbs import TopicFit, fit_gibbs, prepare
from tmseg.topics.words.variational import VariationalFit, fit_online


def fit_topics(
    grids: Sequence[np.ndarray],
    vocabulary: int,
    settings: TopicSettings,
    *,
    patch: int = 6,
    affinity: Graph | None = None,
    keys: Sequence[str] | None = None,
    seed: int = 0,
    workers: Workers | None = None,
) -> TopicFit | VariationalFit:
    """Fit Spatial LDA if `settings` are `SpatialLdaSettings`, and otherwise LDA by their engine.

    `grids` holds one (rows, columns) array of words below `vocabulary` per image, and `keys` one
    name, for its random stream. `patch` converts sigma from pixels. `affinity`, the (V, V)
    likeness of DINOv2 words, guides the start.
    """
    if not isinstance(settings, TopicSettings):
        raise SettingError("settings must be LdaSettings or SpatialLdaSettings")
    check_count("--patch", patch, 1, 256)
    grids = as_grids(grids, vocabulary)
    keys, vocabulary, workers = as_keys(keys, len(grids)), int(vocabulary), workers or Workers()
    if affinity is not None:
        check_affinity(affinity, vocabulary)
    start = prepare(grids, vocabulary, settings, affinity, seed)
    if isinstance(settings, LdaSettings) and settings.engine == "gensim":
        return fit_online(grids, start, patch, seed, workers)
    return fit_gibbs(grids, start, patch, keys, seed, workers)


def fit_variational(
    grids: Sequence[np.ndarray], vocabulary: int, settings: LdaSettings, **options: Any
) -> TopicFit | VariationalFit:
    """`fit_topics` with the gensim engine."""
    if not isinstance(settings, LdaSettings):
        raise SettingError("the gensim engine fits plain LDA, so settings must be LdaSettings")
    return fit_topics(grids, vocabulary, replace(settings, engine="gensim"), **options)
