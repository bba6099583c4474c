"""Knowing an output that has no seal, by the exact layout in which tmseg writes it.

Such a file is from an earlier release, from standard output, or from another machine. Its layout
must hold from the first byte to the last, so one that was added to or pasted into a larger document
does not pass. A plot has no such layout, and is known only by its seal.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from tmseg.core import columns
from tmseg.core.header import json_digest
from tmseg.io.output.seals import Origin


def _any_of(words: Iterable[str]) -> str:
    return f"({'|'.join(map(re.escape, words))})"


_SCORE = _any_of(columns.SCORE_TITLES)
_TITLE = _any_of([*columns.SCORE_TITLES.values(), "suppression", "match"])
_MEASURE = _any_of([*columns.MEASURES_FIRST, *columns.MEASURES_THEN, *columns.MEASURES_LAST])
_INTENSITY = _any_of(columns.BAND_STATISTICS) + r"_(band_\d+|intensity)"
_CSV_HEADING = re.compile(
    rf"{','.join(columns.MEASURES_FIRST[:3])}(,{_MEASURE}|,{_INTENSITY}){{3,}}"
    rf"|key(,{_SCORE})+|{','.join(columns.LEAST_SURE)}"
    rf"|{','.join(columns.SWEEP)}(,{_SCORE})+(,match)?"
    rf"|{','.join(columns.COMPARISON)}(,suppression)?(,match)?"
)
_NUMBER = r"[-+]?(\d+\.?\d*(e[-+]\d+)?|nan|inf)"
_NOTE = (
    r"(Differences are from .* over the images \(\d+\)\.|An interval needs .* did not store\."
    r"|Published figures are their authors', on their images\.|.* (gained|lost) most .*\d\))"
)
_COMPARISON = re.compile(
    rf"score +run +value +difference +95% interval( +suppression)?( +match)?\n"
    rf"({_SCORE} .*\n)+(\n({_NOTE}\n)*)?"
    rf"|\| run \|( {_TITLE} \|)+\n(\| .* \|\n)+(\n{_NOTE}\n)*"
    rf"|\\begin{{tabular}}{{lc+}}\n\\hline\nrun( & {_TITLE})+ \\\\\n\\hline\n(.* \\\\\n)+"
    rf"\\hline\n\\end{{tabular}}\n(% {_NOTE}\n)*"
)
_SCORE_FILE_PARTS = {
    *("scores", "images", "settings", "truth", "coverage", "one_region", "classes", "stages"),
    *("best_thresholds", "truth_as_stored", "confusion", "curve", "counts"),
    *("objects", "true_objects", "bias"),
}
_COMPARISON_PARTS = {"runs", "published", "images", "differences", "changes"}


def origin_by_layout(path: Path) -> Origin | None:
    """None unless the file is laid out as one of tmseg's outputs."""
    suffix = path.suffix.lower()
    try:
        if suffix not in _TEXT_LAYOUTS:
            return None
        text = path.read_bytes().decode()
        if suffix == ".json" and "tmseg_digest" in (document := dict(json.loads(text))):
            return Origin("annotations", document.pop("tmseg_digest") != json_digest(document))
        # `compare --format` writes any of its forms under any of its endings.
        fits = _TEXT_LAYOUTS[suffix](text) or _COMPARISON.fullmatch(text)
        return Origin("report") if fits else None
    except (ValueError, TypeError, RecursionError, csv.Error):
        return None


def _is_table(text: str) -> bool:
    # A spreadsheet that saves a file ends its lines with a carriage return.
    if not _CSV_HEADING.fullmatch(text.partition("\n")[0]) or not text.endswith("\n"):
        return False
    heading, *rows = csv.reader(io.StringIO(text))
    numeric = [at for at, name in enumerate(heading) if name not in columns.TEXT]
    number = re.compile(f"({_NUMBER})?")
    return all(
        len(row) == len(heading) and all(number.fullmatch(row[at]) for at in numeric)
        for row in rows
    )


def _is_score_file(text: str) -> bool:
    parts = json.loads(text).keys()
    is_scores = {"scores", "images", "settings", "truth"} <= parts <= _SCORE_FILE_PARTS
    return text.startswith('{\n "') and (is_scores or parts == _COMPARISON_PARTS)


def _is_report(text: str) -> bool:
    start = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>tmseg report<'
    return text.startswith(start) and text.rstrip().endswith("</div>\n</main></body></html>")


_TEXT_LAYOUTS: dict[str, Callable[[str], object]] = {
    ".csv": _is_table,
    ".json": _is_score_file,
    ".html": _is_report,
    ".htm": _is_report,
    # Not the files of `--official`: the Berkeley benchmark's own are laid out just the same.
    ".txt": _COMPARISON.fullmatch,
    ".md": _COMPARISON.fullmatch,
    ".tex": _COMPARISON.fullmatch,
}
