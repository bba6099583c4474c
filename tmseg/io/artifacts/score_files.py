"""Reading the JSON that `evaluate` writes, from any release, and curves that papers publish."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.io.keys.listing import read_text


def read_scores(path: Path) -> dict[str, Any]:
    """The document, with the settings that release 0.1.0 left unsaid filled in."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: not valid JSON: {error}") from error
    if not _has_the_shape(document):
        raise DataError(f"{path}: not the JSON that tmseg evaluate writes")
    scores, settings = document["scores"], document["settings"]
    settings.setdefault("match", "one-to-one" if "miou" in scores else None)
    if "suppression" not in settings:
        is_map = "boundary_ap" in scores and "covering" not in scores
        last = (document.get("stages") or [{}])[-1]
        is_own = isinstance(last, dict) and last.get("stage") == "maxent-predict"
        settings["suppression"] = "tmseg" if is_map and (settings.get("nms") or is_own) else "none"
    return document


def _has_the_shape(document: Any) -> bool:
    parts = ("scores", "images", "settings", "truth")
    optional = ("truth_as_stored", "counts", "curve", "best_thresholds")
    return (
        isinstance(document, dict)
        and all(isinstance(document.get(part), dict) and document[part] for part in parts)
        and all(isinstance(document.get(part, {}), dict) for part in optional)
        and isinstance(document.get("stages", []), list)
        and ("curve" not in document or _is_curve(document))
        and all(map(_holds_numbers, [document["scores"], *document["images"].values()]))
    )


def _is_curve(document: dict[str, Any]) -> bool:
    columns = [document["curve"].get(name) for name in ("recall", "precision", "f")]
    return "boundary_ods" in document["scores"] and all(
        isinstance(column, list)
        and 0 < len(column) == len(columns[0])
        and _holds_numbers(dict(enumerate(column)))
        for column in columns
    )


def _holds_numbers(table: Any) -> bool:
    return isinstance(table, dict) and all(
        isinstance(value, int | float) and math.isfinite(value) for value in table.values()
    )


def read_published(path: Path) -> tuple[str, np.ndarray, dict[str, float]]:
    """A paper's NAME_bdry_thr.txt: its name, its curve, and the scores in NAME_bdry.txt beside it.

    The curve's columns are threshold, recall, precision and F. Many files leave out the first.
    """
    rows = _numbers(path)
    if rows.shape[1] == 3:
        rows = np.column_stack([np.arange(1, len(rows) + 1) / (len(rows) + 1), rows])
    is_curve = rows.shape[1] == 4 and bool(((rows[:, 1:] >= 0) & (rows[:, 1:] <= 1)).all())
    if is_curve:
        _, recall, precision, f = rows.T
        is_curve = np.allclose(f * (recall + precision), 2 * recall * precision, atol=0.02)
    if not is_curve:
        raise DataError(
            f"{path}: not a *_bdry_thr.txt curve, whose columns are [threshold,] recall, precision "
            "and F, from 0 to 1"
        )
    name, stated = path.stem.removesuffix("_bdry_thr"), {}
    summary = path.with_name(f"{name}_bdry.txt")
    if summary.is_file() and (row := _numbers(summary)).shape in ((1, 7), (1, 8)):
        stated = dict(
            zip(("boundary_ods", "boundary_ois", "boundary_ap"), row[0, [-5, -2, -1]].tolist())
        )
    # The benchmark calls every run's files eval_*.txt, in a folder named after the run.
    return path.absolute().parent.name if name == "eval" else name, rows, stated


def _numbers(path: Path) -> np.ndarray:
    lines = [line.replace(",", " ") for line in read_text(path).splitlines() if line.strip()]
    if not lines:
        raise DataError(f"{path}: the file is empty")
    try:
        return np.loadtxt(lines, ndmin=2)
    except ValueError as error:
        raise DataError(f"{path}: not a table of numbers: {error}") from error
