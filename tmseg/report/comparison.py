"""A comparison of runs as a table: plain text, Markdown, LaTeX or CSV."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tmseg.core.columns import COMPARISON, SCORE_TITLES
from tmseg.core.errors import SettingError, some
from tmseg.metrics.gates import SCORE_NAMES
from tmseg.report.tables import aligned, csv_text, suppression_of

Comparison = Mapping[str, Any]

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", **{letter: "\\" + letter for letter in "&%$#_{}"},
}  # fmt: skip


def shown_scores(comparison: Comparison) -> list[str]:
    """The scores that some run has, less those that only repeat another."""
    tables = [run["scores"] for run in _runs(comparison).values()]
    repeats = {name: re.sub("_ois$|_best$", "", name) for name in SCORE_NAMES}
    repeats |= {"boundary_ois": "boundary_ods", "class_f1": "dice"}
    has_levels = any("boundary_ap" in table for table in tables)

    def tells(name: str, table: Mapping[str, float]) -> bool:
        if repeats[name] == name or (has_levels and name != "class_f1"):
            return name in table
        return name in table and abs(table[name] - table.get(repeats[name], -1)) > 1e-9

    return [name for name in SCORE_NAMES if any(tells(name, table) for table in tables)]


def _runs(comparison: Comparison) -> dict[str, Any]:
    published = {f"{name} (published)": run for name, run in comparison["published"].items()}
    return comparison["runs"] | published


def _protocols(comparison: Comparison) -> dict[str, dict[str, str]]:
    """Each run's suppression and match, where they apply to any."""
    columns: dict[str, dict[str, str]] = {"suppression": {}, "match": {}}
    for name, run in comparison["runs"].items():
        if "boundary_ap" in run["scores"]:
            columns["suppression"][name] = suppression_of(run["settings"])
        if run["settings"]["match"]:
            columns["match"][name] = str(run["settings"]["match"])
    return {heading: column for heading, column in columns.items() if column}


def _long_rows(comparison: Comparison, scores: Sequence[str]) -> Iterator[list[Any]]:
    """Score, run, value, difference, low, high, and the run's protocol."""
    protocols, first = _protocols(comparison).values(), next(iter(comparison["runs"]), None)
    for score in scores:
        for name, run in _runs(comparison).items():
            if score in run["scores"]:
                found = {} if name == first else comparison["differences"].get(name, {})
                ends = (found.get(score, {}).get(end) for end in ("difference", "low", "high"))
                stated = (column.get(name, "") for column in protocols)
                yield [score, name, float(run["scores"][score]), *ends, *stated]


def _signed(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:+.{digits}f}"


def _interval(low: float | None, high: float | None, digits: int) -> str:
    return "" if low is None else f"[{_signed(low, digits)}, {_signed(high, digits)}]"


def _notes(comparison: Comparison) -> list[str]:
    notes, differences = [], comparison["differences"]
    if differences:
        notes.append(
            f"Differences are from {next(iter(comparison['runs']))}; their intervals are from "
            f"a paired bootstrap over the images ({comparison['images']})."
        )
    if any(each["low"] is None for run in differences.values() for each in run.values()):
        notes.append("An interval needs two images or more, and counts that 0.1.0 did not store.")
    if comparison["published"]:
        notes.append("Published figures are their authors', on their images.")
    for name, changes in comparison["changes"].items():
        for way in ("gained", "lost"):
            if listed := ", ".join(f"{key} ({d:+.3f})" for key, d in changes[way].items()):
                notes.append(f"{name} {way} most {changes['score']} on {listed}")
    return notes


def _text(comparison: Comparison, scores: Sequence[str]) -> str:
    rows = [["score", "run", "value", "difference", "95% interval", *_protocols(comparison)]]
    for score, name, value, difference, low, high, *stated in _long_rows(comparison, scores):
        rows.append([score, name, value, _signed(difference, 4), _interval(low, high, 4), *stated])
    return "\n".join([aligned(rows, flush_left=2), *_notes(comparison)]) + "\n"


def _csv(comparison: Comparison, scores: Sequence[str]) -> str:
    heading = [*COMPARISON, *_protocols(comparison)]
    return csv_text([heading, *_long_rows(comparison, scores)])


def _paper_rows(
    comparison: Comparison,
    scores: Sequence[str],
    text: Callable[[str], str],
    figure: Callable[[str], str],
) -> Iterator[list[str]]:
    """A run on each row and a score in each column, as papers have it."""
    protocols = _protocols(comparison)
    blank = [""] * len(protocols)
    yield ["run", *(SCORE_TITLES[score] for score in scores), *protocols]
    for name, run in _runs(comparison).items():
        values = [f"{run['scores'][s]:.3f}" if s in run["scores"] else "" for s in scores]
        yield [text(name), *values, *(text(column.get(name, "")) for column in protocols.values())]
        if found := comparison["differences"].get(name):
            each = [found.get(s, dict.fromkeys(("difference", "low", "high"))) for s in scores]
            yield ["difference", *(figure(_signed(d["difference"], 3)) for d in each), *blank]
            intervals = (figure(_interval(d["low"], d["high"], 3)) for d in each)
            yield [text("95% interval"), *intervals, *blank]


def _markdown(comparison: Comparison, scores: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))

    heading, *rows = _paper_rows(comparison, scores, escaped, str)
    lines = (f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])
    return "".join([*lines, *(f"\n{escaped(note)}\n" for note in _notes(comparison))])


def _latex(comparison: Comparison, scores: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))

    heading, *rows = _paper_rows(comparison, scores, escaped, lambda cell: cell and f"${cell}$")
    lines = [
        rf"\begin{{tabular}}{{l{'c' * (len(heading) - 1)}}}",
        r"\hline",
        " & ".join(heading) + r" \\",
        r"\hline",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\hline",
        r"\end{tabular}",
        *(f"% {escaped(note)}" for note in _notes(comparison)),
    ]
    return "\n".join(lines) + "\n"


def _json(comparison: Comparison, scores: Sequence[str]) -> str:
    return json.dumps(comparison, indent=1) + "\n"


def _only(comparison: Comparison, scores: Sequence[str]) -> Comparison:
    def kept(table: Mapping[str, Any]) -> dict[str, Any]:
        return {score: table[score] for score in scores if score in table}

    runs = _runs(comparison).values()
    if absent := [score for score in scores if not any(score in run["scores"] for run in runs)]:
        raise SettingError(f"--scores: no run has {some(absent)}")
    chosen = dict(comparison)
    for part in "runs", "published":
        chosen[part] = {n: run | {"scores": kept(run["scores"])} for n, run in chosen[part].items()}
    differences = {name: kept(table) for name, table in comparison["differences"].items()}
    return chosen | {"differences": differences}


_WRITERS = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv, "json": _json}


def comparison_table(comparison: Comparison, format: str, scores: Sequence[str] = ()) -> str:
    """The comparison in one of the formats, with these `scores` or else all that tell anything."""
    if scores:
        return _WRITERS[format](_only(comparison, scores), scores)
    return _WRITERS[format](comparison, shown_scores(comparison))
