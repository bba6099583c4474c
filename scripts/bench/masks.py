"""The masks beside scikit-image's majority filter, on LDA's labels, on one thread."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from skimage.filters.rank import majority

from bench.corpus import arrays, paper_words
from bench.measure import seconds, versus
from tmseg import LdaSettings, connection_mask, fit_topics, frequency_mask


def majority_passes(grid: np.ndarray, size: int, passes: int) -> None:
    """It stops once nothing changes, as ours does."""
    for _ in range(passes):
        grid, before = majority(grid, np.ones((size, size), np.uint8)), grid
        if np.array_equal(grid, before):
            return


def main(msrc: Path, _: Path) -> None:
    words = arrays(paper_words(msrc), "words")
    fitted = fit_topics(words, 200, LdaSettings())
    grids = [fitted.label(image).labels.astype(np.uint8) for image in range(len(words))]

    def timed(mask: Callable[[np.ndarray], object], repeats: int = 3) -> float:
        return 1000 * seconds(lambda: [mask(grid) for grid in grids], repeats=repeats)

    for size in (3, 11, 19):
        ours, theirs = (
            partial(frequency_mask, size=size),
            partial(majority_passes, size=size, passes=1),
        )
        versus(f"F-mask, S = {size}, 140 maps", timed(ours), "rank.majority", timed(theirs), "ms")
    ours = partial(frequency_mask, size=11, iterations=50)
    settled = timed(partial(majority_passes, size=11, passes=50), 1)
    versus("F-mask, S = 11, until settled", timed(ours), "rank.majority, likewise", settled, "ms")
    versus("C-mask, S = 11, until settled", timed(connection_mask), "the same", settled, "ms")
