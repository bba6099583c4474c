"""`sweep`: every pass of every mask setting is scored as it is made."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID, Record, Source, Truth
from tmseg.core.settings.cleaning import MaskSettings
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.maps.ids import compact
from tmseg.maps.masks import mask_passes
from tmseg.metrics.classes import Confusion
from tmseg.metrics.contingency import Contingency
from tmseg.stages.class_pairing import pair_classes
from tmseg.stages.cleaning import cell_labels
from tmseg.stages.run import Run

_MOST_CLASS_PAIRS = 5000
Overlaps = dict[tuple[int, int], np.ndarray]


def sweep(
    labels: Source, truth: TruthSet, grid: Sequence[MaskSettings], run: Run
) -> list[dict[str, Any]]:
    """Score each mask setting in `grid` against the truth, after each of its passes.

    There is a row for each setting and pass, where pass 0 is the labels as they came. All the
    settings must have the same number of passes.
    """
    pairing = pair_classes(labels.header, truth)
    function = partial(_sweep_image, grid, pairing is not None, run.seed)
    totals, images, with_classes = np.zeros((len(grid), grid[0].passes + 1, 2)), 0, True
    overlaps: dict[tuple[int, int], Any] = defaultdict(int)
    for result in run.each(function, labels, "sweep", truth.fetch):
        if result is not None:
            totals, images = totals + result[0], images + 1
            with_classes &= bool(result[1])
            for pair, counts in result[1].items():
                overlaps[pair] += counts
    if not images:
        raise DataError(f"{labels.name}: the truth has no regions to score against")
    pairs, stacked = np.array(list(overlaps)), np.array(list(overlaps.values()))
    rows = []
    for position, settings in enumerate(grid):
        for number, (pair_f1, ari) in enumerate((totals[position] / images).tolist()):
            share = settings.proportion if settings.method == "connection" else ""
            row = {"method": settings.method, "size": settings.window, "proportion": share}
            row |= {"iterations": number, "pair_f1": pair_f1, "ari": ari}
            if pairing and with_classes:
                table = Confusion(pairs[:, 0], pairs[:, 1], stacked[:, position, number])
                scores = table.assigned(pairing(table)).areas().means()
                row |= {name: scores[name] for name in ("accuracy", "miou", "class_f1")}
                row["match"] = pairing.match
            rows.append(row)
    return rows


def _sweep_image(
    grid: Sequence[MaskSettings], shared_ids: bool, seed: int, record: Record, truth: Truth
) -> tuple[np.ndarray, Overlaps] | None:
    """One image's (pair F1, ARI) and its pixels by (label, class), for each setting and pass.

    None if its truth has no regions.
    """
    check_size(truth, record.geometry.size, record.key)
    ids, start = compact(cell_labels(record))
    cells = record.cells.expand(np.arange(start.size).reshape(start.shape))
    tables = [Contingency.of(cells, m) for m in truth.segmentations if m.max() != VOID]
    if not tables:
        return None
    classes = tables[0].region_ids
    with_classes = shared_ids and truth.has_classes and len(ids) * len(classes) <= _MOST_CLASS_PAIRS
    scores = np.zeros((len(grid), grid[0].passes + 1, 2))
    counts = np.zeros((len(ids), len(classes) * with_classes, *scores.shape[:2]), np.int64)
    for position, settings in enumerate(grid):
        passes = islice(mask_passes(start, settings, seed, record.key), settings.passes)
        for number, labels in enumerate([start, *passes]):
            merged = [table.relabelled(labels.ravel()) for table in tables]
            # Filling to the end covers the passes after the mask has settled.
            scores[position, number:] = np.mean([m.agreement(len(ids))[:2] for m in merged], axis=0)
            if with_classes:
                rest = counts[:, :, position, number:]
                rest[:] = 0
                rest[merged[0].labels, merged[0].regions] = merged[0].counts[:, None]
    pairs = np.ndindex(counts.shape[:2])
    return scores, {(int(ids[i]), int(classes[j])): counts[i, j] for i, j in pairs}
