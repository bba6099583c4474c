"""LDA beside tomotopy, the fastest peer, on the same cores."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomotopy
from studies import WORKERS

from bench.corpus import arrays, paper_words
from bench.measure import seconds, versus
from tmseg import LdaSettings, fit_topics

PEER_SWEEPS, STEP = 200, 10
# The level to reach: this share of the way from the start to where tomotopy ends.
CLIMB = 0.97
# Either sampler can linger at a poor mode, so one seed in a few would decide a mean.
SEEDS = range(9)


def tomotopy_trace(grids: list[np.ndarray], topics: int, workers: int, seed: int) -> np.ndarray:
    """Rows of seconds and log-likelihood per token."""
    model: Any = tomotopy.LDAModel(k=topics, alpha=0.1, eta=0.01, seed=seed)
    model.optim_interval = 0
    for grid in grids:
        model.add_doc(grid.ravel().astype(str).tolist())
    model.train(0, workers=workers)
    rows = [(0.0, model.ll_per_word)]
    for _ in range(PEER_SWEEPS // STEP):
        rows.append(
            (rows[-1][0] + seconds(partial(model.train, STEP, workers=workers)), model.ll_per_word)
        )
    return np.array(rows)


def reached(trace: np.ndarray, level: float) -> float:
    """Where in its first column the trace passes the level; infinite if it never does."""
    return float(np.interp(level, np.maximum.accumulate(trace[:, 1]), trace[:, 0], right=np.inf))


def compare_lda(grids: list[np.ndarray], topics: int) -> None:
    nanoseconds = 1e9 / sum(grid.size for grid in grids)
    ours = partial(fit_topics, grids, 200, workers=WORKERS)
    sweep = seconds(ours, LdaSettings(topics), repeats=2) / 1000 * nanoseconds
    firsts = {n: tomotopy_trace(grids, topics, n, 0) for n in range(1, WORKERS.threads + 1)}
    best = min(firsts, key=lambda workers: firsts[workers][-1, 0])
    traces = [firsts[best], *(tomotopy_trace(grids, topics, best, seed) for seed in SEEDS[1:])]
    work, peer = f"fit-lda, T = {topics}, a token and sweep", f"tomotopy, {best} workers"
    versus(work, sweep, peer, min(t[-1, 0] for t in traces) / PEER_SWEEPS * nanoseconds, "ns")
    start, end = np.mean([trace[[0, -1], 1] for trace in traces], axis=0)
    level, times = start + CLIMB * (end - start), []
    for seed in SEEDS:
        needed = reached(ours(LdaSettings(topics), seed=seed).trace, level)
        settings = LdaSettings(topics, iterations=int(min(needed, 1000)) + 1)
        times.append(seconds(partial(ours, settings, seed=seed)) if needed < np.inf else np.inf)
    theirs = [reached(trace, level) for trace in traces]
    work = f"fit-lda, T = {topics}, to log-likelihood {level:.2f}"
    note = (
        f"median of {len(SEEDS)} seeds; the slowest took {max(times):.2g} and {max(theirs):.2g} s"
    )
    versus(work, float(np.median(times)), peer, float(np.median(theirs)), note=note)


def main(msrc: Path, _: Path) -> None:
    warnings.filterwarnings("ignore", message="The training result may differ")
    grids = arrays(paper_words(msrc), "words")
    for topics in (5, 21):
        compare_lda(grids, topics)
