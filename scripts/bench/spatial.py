"""Spatial LDA's speed beside a plain collapsed sampler, on one thread."""

from functools import partial
from pathlib import Path

import numpy as np

from bench.corpus import arrays, paper_words
from bench.measure import seconds, versus
from bench.plain_slda import PARTICLES, WORDS, PlainSampler
from tmseg import SpatialLdaSettings, Workers, fit_topics

SWEEPS = 60


def main(msrc: Path, _: Path) -> None:
    grids = arrays(paper_words(msrc), "words")
    nanoseconds = 1e9 / (PARTICLES * sum(grid.size for grid in grids))
    # Our time includes the one-particle sweeps that warm the start up.
    settings = SpatialLdaSettings(iterations=SWEEPS)
    ours = (
        seconds(partial(fit_topics, grids, WORDS, settings, workers=Workers(1)), repeats=2) / SWEEPS
    )
    plain = PlainSampler(grids, 0)
    theirs = float(np.median([seconds(plain.sweep) for _ in range(SWEEPS // 4)]))
    work, peer = "fit-slda, a particle and sweep", "a collapsed sampler"
    versus(work, ours * nanoseconds, peer, theirs * nanoseconds, "ns")
