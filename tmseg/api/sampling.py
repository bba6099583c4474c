"""`sample`."""

from typing import Any

from tmseg.api import inputs
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, call
from tmseg.api.measuring import table_path, write_table
from tmseg.core.header import Kind
from tmseg.io.groups import assigned
from tmseg.stages import sampling


def sample(labels: Maps, **options: Any) -> list[dict[str, Any]]:
    """The rows of `tmseg sample`: the images, points or windows to check.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = {key: np.eye(4, dtype=int) for key in "abcdef"}
        >>> [row["image"] for row in tmseg.sample(labels, count=2)]
        ['d', 'c']
    """
    return call("sample", options, source=labels)


def run_sample(given: Invocation) -> list[dict[str, Any]]:
    """The job of `sample`."""
    path, source, run = table_path(given), inputs.source(given, Kind.LABELS), given.run
    count, side = given["count"], given["side"]
    if given["of"] == "images":
        groups = assigned("group", given["groups"], source.stacks())
        others = sampling.untaught(source, run)
        keys = sampling.random_images(others, count or 5, run.seed, groups)
        rows: list[dict[str, Any]] = [{"image": key} for key in keys]
    elif given["of"] == "points":
        rows = sampling.random_points(sampling.only_map(source), count or 50, run.seed)
    else:
        rows = sampling.random_windows(sampling.only_map(source), count or 20, side, run.seed)
    write_table(given, path, list(rows[0]), (list(row.values()) for row in rows))
    return rows
