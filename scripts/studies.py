"""What the studies share. Import it before NumPy, so that it can limit the libraries' threads."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tmseg.core.runtime import prepare_process

prepare_process()
# ruff: noqa: E402 - the thread limits must be set before NumPy loads

from tmseg.core.records import Source
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.masks.truth import TruthOptions, find_truth
from tmseg.parallel import Workers
from tmseg.stages.run import Run
from tmseg.stages.scoring import evaluate

WORKERS = Workers(progress=sys.stderr.isatty())
Scores = Mapping[str, float]


def seeded(seed: int) -> Run:
    return Run(seed, WORKERS)


def stored(source: Source) -> Source:
    return seeded(0).stored(source)


def score(source: Source, truth: Path) -> dict[str, float]:
    """Region and class scores."""
    files = find_truth(truth, source.keys, TruthOptions())
    return evaluate(source, files, ScoreSettings(boundary_scores="no"), seeded(0)).scores


def markdown(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    cells = [[f"{c:.3f}" if isinstance(c, float) else str(c) for c in r] for r in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def mean_table(runs: Mapping[str, Sequence[Scores]], names: Sequence[str]) -> str:
    """A row per method, with each score's mean over its runs."""
    rows = [
        [method, *(fmean(run[n] for run in each) if n in each[0] else "" for n in names)]
        for method, each in runs.items()
    ]
    return markdown(["", *names], rows)
