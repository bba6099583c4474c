"""The self-contained HTML report."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.records import VOID
from tmseg.io.masks.class_lists import Colour
from tmseg.report.legend import LegendRow
from tmseg.report.overlays import OUTCOMES, WRONG
from tmseg.report.tables import score_table

_SMALL_EXAMPLES = 3
_CLASSES_UNDER_AN_IMAGE = 8
_MOST_CONFUSION_CLASSES = 60
_IMAGE_SCORES = "object_f1", "accuracy", "miou", "ari", "covering", "boundary_ods"


class Inline(NamedTuple):
    """A picture as the page holds it."""

    address: str
    width: int
    height: int

    @classmethod
    def of(cls, picture: Image.Image, lossless: bool = False) -> "Inline":
        picture.save(buffer := io.BytesIO(), "WEBP", quality=70, method=1, lossless=lossless)
        text = base64.b64encode(buffer.getvalue()).decode()
        return cls(f"data:image/webp;base64,{text}", *picture.size)

    def tag(self, description: str) -> str:
        size = f'width="{self.width}" height="{self.height}"'
        return f'<img alt="{escape(description)}" {size} loading="lazy" src="{self.address}">'


@dataclass(frozen=True)
class Entry:
    """One image's pictures by caption, its examples by label, and its pixels by label."""

    key: str
    pictures: dict[str, Inline]
    examples: dict[int, Inline] = field(default_factory=dict)
    areas: Mapping[int, int] = field(default_factory=dict)
    confidence: float | None = None


def report_page(
    entries: Sequence[Entry],
    heading: str,
    legend: Sequence[LegendRow],
    summary: str,
    document: Mapping[str, Any] | None,
    sizes: str = "",
) -> str:
    """`summary` says how the result was made; `document` holds its scores, if there is truth.

    `sizes` is what `sizes_section` gave.
    """
    scores, rows = document["images"] if document else {}, {row.label: row for row in legend}
    articles = (
        _article(number, entry, scores.get(entry.key, {}), rows)
        for number, entry in enumerate(entries)
    )
    made = f"<details><summary>How it was made</summary><pre>{escape(summary)}</pre></details>"
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>tmseg report</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>{files(__package__).joinpath("page.css").read_text()}</style></head><body>
{_legend(legend, entries) if legend else ""}
<main><h1>tmseg report</h1><nav><a href="#images">Skip to the images</a></nav>
{made if summary else ""}{_scores(document) if document else ""}{sizes}
<h2 id="images">{escape(heading)}</h2>{_error_key(entries[0], document or {})}
<div class="images" style="--pictures: {len(entries[0].pictures)}">{"".join(articles)}</div>
</main></body></html>
"""


def sizes_section(
    rows: Sequence[Mapping[str, Any]], note: str, plot: Image.Image | None, is_open: bool
) -> str:
    """The rows of `measure --per set`, with each interval beside its value, and their plot."""

    def cell(row: Mapping[str, Any], name: str) -> str:
        value, low, high = (row.get(name + end) for end in ("", "_low", "_high"))
        if not isinstance(value, float):
            return f"<td>{escape(str(value or ''))}</td>"
        interval = "" if low is None else f"<small>{_short(low)} to {_short(high)}</small>"
        return f"<td>{_short(value)}{interval}</td>"

    skipped = "_low", "_high", "label", "images", "size", "unit", "weight", "replicates"
    names = [name for row in rows[:1] for name in row if not name.endswith(skipped)]
    head = "".join(f"<th>{name.replace('_', ' ')}</th>" for name in names)
    body = "".join(f"<tr>{''.join(cell(row, name) for name in names)}</tr>" for row in rows)
    picture = Inline.of(plot, lossless=True).tag("size distributions") if plot else ""
    return (
        f'<details class="sizes"{" open" * is_open}><summary><h2>Counts and sizes</h2></summary>'
        f'<p class="hint">{escape(note)}</p>'
        f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>{picture}</details>'
    )


def _short(value: Any) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _swatch(colour: Colour | None) -> str:
    style = f' style="background:#{bytes(colour).hex()}"' if colour else ""
    return f'<span class="swatch"{style}></span>'


def _error_key(entry: Entry, document: Mapping[str, Any]) -> str:
    if "errors" not in entry.pictures:
        return ""
    items = [_swatch(WRONG) + "the wrong class"]
    if tally := document.get("objects"):
        names = {each.name.lower(): colour for each, colour in OUTCOMES.items()}
        items = [f"{_swatch(colour)}{tally[name]:,} {name}" for name, colour in names.items()]
        items.append(f"{tally['matched']:,} matched, with no colour. Found objects are outlined.")
    spans = "".join(f'<span class="share">{item}</span>' for item in items)
    return f'<p class="classes">Under "errors": {spans}</p>'


def _percent(share: float) -> str:
    return "under 0.1%" if share < 0.0005 else f"{share:.{int(share < 0.0995)}%}"


def _legend(rows: Sequence[LegendRow], entries: Sequence[Entry]) -> str:
    examples: dict[int | None, list[tuple[int, str, Inline]]] = {}
    for number, entry in enumerate(entries):
        for label, picture in entry.examples.items():
            examples.setdefault(label, []).append((number, entry.key, picture))
    hint = " Click a row for larger examples." * bool(examples)
    items = [_legend_row(row, examples.get(row.label, [])) for row in rows]
    items.append('<div class="row"><span><span class="swatch void"></span>no label</span></div>')
    return (
        f'<aside aria-label="Legend"><h2>Legend</h2><p class="hint">Shares are of the labelled '
        f"area of all the images.{hint}</p>{''.join(items)}</aside>"
    )


def _legend_row(row: LegendRow, examples: Sequence[tuple[int, str, Inline]]) -> str:
    share = f"{_percent(row.share)}, in {row.images} image{'s' * (row.images != 1)}"
    notes = "".join(
        f"<small>{escape(n)}</small>" for n in (share * bool(row.images), row.note) if n
    )
    name = f'<span class="name">{_swatch(row.colour)}<b>{escape(row.name)}</b>{notes}</span>'
    if not examples:
        return f'<div class="row">{name}</div>'
    small = "".join(each.tag(f"{row.name} in {key}") for _, key, each in examples[:_SMALL_EXAMPLES])
    large = "".join(
        f'<figure><a href="#image-{number}">{each.tag(f"{row.name} in {key}")}</a>'
        f"<figcaption>{escape(key)}</figcaption></figure>"
        for number, key, each in examples
    )
    return f"<details><summary>{name}{small}</summary>{large}</details>\n"


def _article(
    number: int, entry: Entry, scores: Mapping[str, float], rows: Mapping[int | None, LegendRow]
) -> str:
    shown = {name: scores[name] for name in _IMAGE_SCORES if name in scores}
    shown |= {} if entry.confidence is None else {"confidence": entry.confidence}
    note = ", ".join(f"{name} {value:.3f}" for name, value in shown.items())
    figures = "".join(
        f"<figure>{picture.tag(name)}<figcaption>{name}</figcaption></figure>"
        for name, picture in entry.pictures.items()
    )
    total = sum(count for label, count in entry.areas.items() if label != VOID)
    largest = sorted((n for n in entry.areas if n in rows), key=lambda n: -entry.areas[n])
    classes = "".join(
        f'<span class="share">{_swatch(rows[label].colour)}{escape(rows[label].name)} '
        f"<small>({_percent(entry.areas[label] / total)})</small></span>"
        for label in largest[:_CLASSES_UNDER_AN_IMAGE]
    )
    return (
        f'<article id="image-{number}"><h3>{escape(entry.key)}<small>{note}</small></h3>'
        f'<div class="pictures">{figures}</div><p class="classes">{classes}</p></article>\n'
    )


def _scores(document: Mapping[str, Any]) -> str:
    table = f"<h2>Scores</h2><pre>{escape(score_table(document, True, False))}</pre>"
    matrix = _confusion(document["confusion"]) if "confusion" in document else ""
    return f'<div class="tables"><section>{table}</section><section>{matrix}</section></div>'


def _confusion(confusion: Mapping[str, Any]) -> str:
    pixels, classes = np.array(confusion["matrix"]), confusion["classes"]
    totals = pixels.sum(axis=1) + confusion["no_class"]
    kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CONFUSION_CLASSES])
    names, pixels = [escape(classes[n]) for n in kept], pixels[np.ix_(kept, kept)]
    rest = totals[kept] - pixels.sum(axis=1)
    last = ["no class" if len(kept) == len(classes) else "other"] * bool(rest.any())
    head = "".join(f"<th><span>{name}</span></th>" for name in names + last)
    body = "".join(
        f'<tr><th scope="row">{name}</th>'
        + "".join(
            _cell(count, totals[kept[row]], column == row)
            for column, count in enumerate([*pixels[row], *[rest[row]] * len(last)])
        )
        + "</tr>"
        for row, name in enumerate(names)
        if totals[kept[row]]
    )
    return (
        '<h2>Confusion matrix</h2><p class="hint">Each row is a class of the truth. It gives the '
        "percentage of that class's pixels that got each result.</p>"
        f'<div class="scroll"><table><thead><tr><th></th>{head}</tr></thead>{body}</table></div>'
    )


def _cell(count: int, total: int, is_right: bool) -> str:
    share = count / total
    tint = bytes([*((30, 120, 220) if is_right else (230, 0, 40)), round(170 * share**0.7)]).hex()
    text = f"{100 * share:.0f}" if share >= 0.005 or is_right else ""
    return f'<td style="background:#{tint}" title="{count:,} pixels">{text}</td>'
