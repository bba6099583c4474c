"""Scores as text: the table, CSV, and the Berkeley benchmark's own files."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tmseg.core.errors import some
from tmseg.metrics.boundary import best_point, precision_recall
from tmseg.metrics.evaluation import Evaluation
from tmseg.metrics.gates import (
    CLASS_SCORES,
    MATCHED_BOUNDARY_SCORES,
    OBJECT_SCORES,
    SCORE_NAMES,
    SHOWN_NAMES,
    Failure,
)
from tmseg.metrics.image_scores import ImageScores, Suppression
from tmseg.metrics.objects import bias_lines


def aligned(rows: Sequence[Sequence[Any]], flush_left: int = 1) -> str:
    """Columns of text, the first few flush left and the others flush right."""
    cells = [[f"{c:.4f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    pads = [str.ljust] * flush_left + [str.rjust] * len(widths)
    lines = ("  ".join(pad(c, width) for pad, c, width in zip(pads, row, widths)) for row in cells)
    return "".join(line.rstrip() + "\n" for line in lines)


def _suitable_scores(document: Mapping[str, Any]) -> list[str]:
    """The scores that the table shows, led by those that suit the job. The JSON has them all."""
    names = [n for n in SCORE_NAMES if n in document["scores"] and n != "dice"]  # As `class_f1`.
    if not document["best_thresholds"]:  # With one level, these only repeat their plain score.
        names = [name for name in names if not name.endswith(("_ois", "_best"))]
    if "object_f1" in names:  # Scores of partitions say nothing of a count.
        return [n for n in names if n in (*OBJECT_SCORES, *CLASS_SCORES, *MATCHED_BOUNDARY_SCORES)]
    has_classes = document["settings"]["match"] == "none"
    return sorted(names, key=lambda name: has_classes and name not in CLASS_SCORES)


def score_table(document: Mapping[str, Any], per_class: bool, per_image: bool) -> str:
    """What `evaluate` prints, from the document that `--json` gives."""
    scores, levels = document["scores"], document["best_thresholds"]
    names = _suitable_scores(document)
    title, beside = ("at threshold", levels) if levels else ("one region", document["one_region"])
    rows = [[SHOWN_NAMES.get(n, n), scores[n], beside.get(n, "")] for n in names]
    parts = [aligned([["score", "value", title if beside else ""], *rows])]
    if outcomes := document.get("objects"):
        parts.append(aligned([["objects", *outcomes], ["", *outcomes.values()]]))
    if lines := bias_lines(document.get("bias", {})):
        parts.append("\n".join(lines) + "\n")
    if per_class and document["classes"]:
        parts.append(aligned(class_rows(document)))
    if per_image:
        parts.append(aligned(image_rows(document, names)))
    lines = [*protocol_lines(document["settings"]), coverage_line(document["coverage"])]
    return "\n".join([*parts, *lines]) + "\n"


def failure_table(failures: Sequence[Failure]) -> list[str]:
    """One short line for each score that failed a gate."""
    rows = [["test", "value", "worst images"]]
    for test, value, figure, worst in failures:
        if value is None:
            hint = "; class scores need --shared-ids or --names" * test.startswith(CLASS_SCORES)
            hint += "; object scores need --objects" * test.startswith(OBJECT_SCORES)
            rows.append([test, "-", f"this score does not apply here{hint}"])
            continue
        shown = [each for n, each in enumerate(worst) if not n or len("".join(worst[: n + 1])) < 50]
        by = f"by {figure}: " * bool(shown and not test.startswith((f"{figure}>", f"{figure}<")))
        rows.append([test, f"{value:.6g}", by + ", ".join(shown)])
    return aligned(rows, flush_left=3).splitlines() if failures else []


def class_rows(document: Mapping[str, Any]) -> list[list[Any]]:
    """The table of `--per-class`, with its heading."""
    columns: Sequence[str] = "pixels", "iou", "f1", "accuracy", "boundary_iou"
    if any("object_f1" in row for row in document["classes"].values()):
        columns = "iou", "true", "found", *OBJECT_SCORES
    rows = [["class", "label", *("recall" if name == "accuracy" else name for name in columns)]]
    for name, row in document["classes"].items():
        cells = ("-" if row.get(column) is None else row[column] for column in columns)
        rows.append([name, some(map(str, row["labels"]), 4) or "-", *cells])
    return rows


def suppression_of(settings: Mapping[str, Any]) -> str:
    """Such as 'toolbox, radius 4'."""
    name, radius = settings["suppression"], settings.get("nms_radius", 1)
    if name == Suppression.OWN and settings.get("nms"):
        return "tmseg 0.1.0"
    return f"{name}, radius {radius}" if name == Suppression.TOOLBOX and radius != 1 else str(name)


def protocol_lines(settings: Mapping[str, Any]) -> list[str]:
    """The choices that a reader must know of to compare these scores with others."""
    lines = []
    if match := settings["match"]:
        lines.append(f"match: {match}; labels meet classes by {settings['classes_meet_by']}")
    if settings["suppression"] != Suppression.NONE:
        lines.append(f"suppression: {suppression_of(settings)}")
    return lines


def coverage_line(coverage: Mapping[str, Any]) -> str:
    """How many images were scored, and how many were not, and why."""
    counts = {
        f"image{'s' * (coverage['scored'] > 1)} scored": coverage["scored"],
        "all void": len(coverage["all_void"]),
        "skipped as unreadable": len(coverage["skipped"]),
        "truth images with no prediction": coverage["truth_without_prediction"],
    }
    return "; ".join(f"{count} {what}" for what, count in counts.items() if count)


def image_rows(document: Mapping[str, Any], names: Iterable[str] = SCORE_NAMES) -> list[list[Any]]:
    """The table of `--per-image`, with its heading. It has those of the `names` that apply."""
    images = document["images"]
    columns = [name for name in names if any(name in row for row in images.values())]
    rows = ([key, *(row.get(name, "") for name in columns)] for key, row in images.items())
    return [["key", *columns], *rows]


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """The rows as CSV. A leading apostrophe keeps a spreadsheet from running a key as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and c.lstrip().startswith(tuple("=+-@")) else c for c in row]
        for row in rows
    )
    return text.getvalue()


OFFICIAL_NAMES = tuple(
    f"eval_{name}.txt"
    for name in "bdry bdry_thr bdry_img cover cover_th cover_img RI_VOI RI_VOI_thr".split()  # noqa: SIM905
)


def official_files(result: Evaluation, images: Mapping[str, ImageScores]) -> dict[str, str]:
    """The benchmark's `eval_*.txt` files by name, with the images' rows in file-name order."""
    ordered = list(enumerate((images[key] for key in sorted(images, key=lambda k: k + ".")), 1))
    thresholds = ordered[0][1].thresholds
    tables: dict[str, Any] = {}
    if edges := result.boundaries:
        tables["bdry"] = [[*edges.ods, *edges.ois[1:], edges.average_precision]]
        tables["bdry_thr"] = edges.curve
        tables["bdry_img"] = [
            [row, *best_point(precision_recall(image.boundaries, thresholds))]
            for row, image in ordered
            if image.boundaries is not None
        ]
    if result.regions:
        cover, pri, vi, best = result.regions
        tables["cover"] = [[thresholds[cover.level], cover.ods, cover.ois, best]]
        tables["cover_th"] = np.column_stack([thresholds, cover.curve])
        tables["cover_img"] = []
        for row, image in ordered:
            if curves := image.regions:
                at = curves.covering.argmax()
                values = thresholds[at], curves.covering[at], curves.reverse_covering[at]
                tables["cover_img"].append([row, *values])
        tables["RI_VOI"] = [[x for s in (pri, vi) for x in (thresholds[s.level], s.ods, s.ois)]]
        tables["RI_VOI_thr"] = np.column_stack([thresholds, pri.curve, vi.curve])
    return {
        f"eval_{name}.txt": "".join(" ".join(f"{x:10g}" for x in row) + "\n" for row in rows)
        for name, rows in tables.items()
    }
