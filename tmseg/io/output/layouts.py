"""Knowing an output that has no seal, by the exact layout in which tmseg writes it.

Such a file is from an earlier release, from standard output, or from another machine. Its layout
must hold from the first byte to the last, so one that was added to or pasted into a larger document
does not pass.
"""

import csv
import io
import json
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from tmseg.core.header import json_digest
from tmseg.io.output.seals import Origin

_SCORE = (
    r"(pair_f1|ari|accuracy|mean_accuracy|miou|class_f1|dice|(covering|pri|vi)(_ois|_best)?"
    r"|boundary_(iou|ods|ois|ap|r50)|object_(f1|f1_75|ap)|panoptic_quality|count_error)"
)
_MEASURE = (
    r"(area|centroid_[xyz]|box_[a-z]+|perimeter|equivalent_diameter|touches_edge"
    r"|(mean|sum|std|min|max)_(band_\d+|intensity)|unit|feret_m(ax|in)|length|width"
    r"|orientation|solidity|plane|volume|(major|minor)_axis|outline_length|circularity)"
)
_CSV_HEADING = re.compile(
    rf"image,label,name,(pixels,fraction,regions|region,pixels)(,{_MEASURE})*"
    rf"|key(,{_SCORE})+|image,confidence"
    rf"|method,size,proportion,iterations(,{_SCORE})+(,match)?"
    r"|score,run,value,difference,low,high(,suppression)?(,match)?"
)
_WORD_COLUMNS = {"image", "name", "unit", "plane", "key", "method", "match", "score", "run"}
_NUMBER = r"[-+]?(\d+\.?\d*(e[-+]\d+)?|nan|inf)"
_NOTE = (
    r"(Differences are from .* over the images \(\d+\)\.|An interval needs .* did not store\."
    r"|Published figures are their authors', on their images\.|.* (gained|lost) most .*\d\))"
)
_TITLE = (
    r"(pair F1|ARI|accuracy|mAcc|mIoU|class F1|Dice|boundary IoU|(covering|PRI|VI)( OIS| best)?"
    r"|ODS|OIS|AP|R50|suppression|match)"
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
    *("objects", "true_objects"),
}
_COMPARISON_PARTS = {"runs", "published", "images", "differences", "changes"}
# The green of a precision-recall plot's lines of equal F, as each format spells it.
_SVG_GREEN, _PDF_GREEN = "stroke: #b5d8b5", b"0.7098039216 0.8470588235 0.7098039216 RG"


def origin_by_layout(path: Path) -> Origin | None:
    """None unless the file is laid out as one of tmseg's outputs."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".pdf":
            return Origin(None) if _is_pdf_plot(path.read_bytes()) else None
        if suffix not in _TEXT_LAYOUTS:
            return None
        text = path.read_bytes().decode()
        if suffix == ".json" and "tmseg_digest" in (document := dict(json.loads(text))):
            return Origin("annotations", document.pop("tmseg_digest") != json_digest(document))
        # `compare --format` writes any of its forms under any of its endings.
        fits = _TEXT_LAYOUTS[suffix](text) or _COMPARISON.fullmatch(text)
        return Origin("report") if fits else None
    except (ValueError, TypeError, RecursionError, csv.Error, zlib.error):
        return None


def _is_table(text: str) -> bool:
    # A spreadsheet that saves a file ends its lines with a carriage return.
    if not _CSV_HEADING.fullmatch(text.partition("\n")[0]) or not text.endswith("\n"):
        return False
    heading, *rows = csv.reader(io.StringIO(text))
    numeric = [at for at, name in enumerate(heading) if name not in {*_WORD_COLUMNS, "suppression"}]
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


def _is_svg_plot(text: str) -> bool:
    # Matplotlib dates its files unless told not to, and drawing programs rewrite the opening.
    opening = '<?xml version="1.0" encoding="utf-8" standalone="no"?>\n<!DOCTYPE svg'
    is_whole = text.startswith(opening) and text.endswith(" </defs>\n</svg>\n")
    return is_whole and "<dc:date>" not in text and _SVG_GREEN in text and "<!-- F=0.9 -->" in text


def _is_pdf_plot(data: bytes) -> bool:
    # A viewer that saves a note adds a second ending.
    is_whole = data.endswith(b"%%EOF\n") and data.count(b"%%EOF") == 1
    if not (is_whole and b"(Matplotlib pdf backend" in data and b"/CreationDate" not in data):
        return False
    page = zlib.decompressobj().decompress(data.partition(b"stream\n")[2], 1 << 20)
    return _PDF_GREEN in b" ".join(page.split())


_TEXT_LAYOUTS: dict[str, Callable[[str], object]] = {
    ".csv": _is_table,
    ".json": _is_score_file,
    ".html": _is_report,
    ".htm": _is_report,
    ".svg": _is_svg_plot,
    # Not the files of `--official`: the Berkeley benchmark's own are laid out just the same.
    ".txt": _COMPARISON.fullmatch,
    ".md": _COMPARISON.fullmatch,
    ".tex": _COMPARISON.fullmatch,
}
