"""`sample`: random images, or random points or windows of one map, for a person to check."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.raster import windows
from tmseg.core.records import VOID, Record, Source
from tmseg.maps.measures import on_map
from tmseg.maps.regions import WINDOW_SIDE
from tmseg.stages.run import Run

Row = dict[str, Any]


def untaught(source: Source, run: Run) -> list[str]:
    """The images and stacks that the model did not learn from. Only they can check it."""
    marks = run.by_key(_is_taught, source, "sample")
    taught = {source.file_key(key) for key, is_taught in marks if is_taught}
    if not (others := [name for name in source.stacks() if name not in taught]):
        raise DataError(
            f"{source.name}: the model learnt from all these images, so none can check it"
        )
    return others


def _is_taught(record: Record) -> bool:
    return bool(record.notes.get("taught"))


def random_images(
    keys: Collection[str], count: int, seed: int, groups: Mapping[str, str] | None = None
) -> list[str]:
    """`count` keys of each group, in the order drawn. A larger count keeps the earlier ones."""
    drawn, seen = [], Counter[str | None]()
    for key in _generator(seed).permutation(sorted(keys)).tolist():
        seen[group := groups[key] if groups else None] += 1
        if seen[group] <= count:
            drawn.append(key)
    return drawn


def only_map(source: Source) -> Record:
    """The one map that points or windows lie on."""
    if len(source.keys) != 1:
        raise DataError(
            f"points and windows are for one map, but {source.name} holds {len(source.keys)}; "
            "check whole images, or choose one with --only"
        )
    return source.load(source.keys[0])


def random_points(record: Record, count: int, seed: int) -> list[Row]:
    """`count` pixels of each mapped class, shuffled, so that their order tells nothing."""
    labels, rng = record.geometry.expand(record.arrays["labels"]), _generator(seed)
    # Every pixel draws a lot, and each class keeps its lowest lots: one pass over any size of map.
    best: dict[int, np.ndarray] = {}
    for rows, columns in windows(labels.shape, WINDOW_SIDE):
        part = labels[rows, columns]
        for label in np.unique(part[part != VOID]).tolist():
            y, x = np.nonzero(part == label)
            lots = rng.random(len(y))
            at = np.argpartition(lots, min(count, len(y)) - 1)[:count]
            own = np.c_[lots[at], x[at] + columns.start, y[at] + rows.start]
            own = np.r_[best.get(label, own[:0]), own]
            best[label] = own[np.argsort(own[:, 0])[:count]]
    if not best:
        raise DataError(f"{record.key} has no labels to check")
    points = rng.permutation(np.concatenate(list(best.values())))[:, 1:].astype(int).tolist()
    place = record.calibration
    return [{"x": x, "y": y, **on_map(place, x + 0.5, y + 0.5), "class": None} for x, y in points]


def random_windows(record: Record, count: int, side: int, seed: int) -> list[Row]:
    """`count` squares of a grid over the map, of those that hold any label."""
    labels = record.geometry.expand(record.arrays["labels"])
    grid = list(windows(labels.shape, side))
    shuffled = (grid[at] for at in _generator(seed).permutation(len(grid)))
    drawn = []
    for rows, columns in islice((each for each in shuffled if (labels[each] != VOID).any()), count):
        x, y = columns.start, rows.start
        width, height = columns.stop - x, rows.stop - y
        row: Row = {"x": x, "y": y, "width": width, "height": height}
        if (place := record.calibration).transform:  # A GIS draws the window from this column.
            steps = (0, 0), (width, 0), (width, height), (0, height), (0, 0)
            corners = ("{map_x} {map_y}".format(**on_map(place, x + a, y + b)) for a, b in steps)
            row["wkt"] = f"POLYGON(({', '.join(corners)}))"
        drawn.append(row)
    if not drawn:
        raise DataError(f"{record.key} has no labels to check")
    return drawn


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed % 2**64)
