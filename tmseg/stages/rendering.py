"""`render`: overlays at full size, a contact sheet, or the report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from tmseg.core.errors import SettingError
from tmseg.core.header import Kind, LabelClass
from tmseg.core.records import Record, Source, Truth
from tmseg.core.settings.boundaries import PredictSettings
from tmseg.core.settings.rendering import RenderSettings
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.images.sources import Images
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.io.output.png_mark import encode
from tmseg.report import overlays
from tmseg.report.colours import Colours
from tmseg.report.legend import EXAMPLES, LegendRow, example, legend_rows
from tmseg.report.page import Entry, Inline, report_page
from tmseg.report.panels import Painter
from tmseg.report.scores import Scores
from tmseg.report.sheet import contact_sheet
from tmseg.report.summary import stage_lines
from tmseg.stages.run import Fetch, Run, check_same_size
from tmseg.stages.scoring import evaluate

_ORDERS = {"name": "by name", "worst": "worst first", "confidence": "least sure first"}


def drawable(source: Source, images: Images | None, run: Run) -> Source:
    """A codebook or a tagger has no images of its own, so it is applied to the given ones."""
    if source.keys:
        return source
    if source.header.kind not in (Kind.CODEBOOK, Kind.MAXENT):
        raise SettingError(f"{source.name} holds a model; render what tmseg segment makes with it")
    if images is None:
        raise SettingError(f"{source.name} holds a {source.header.kind} model; it needs --images")
    from tmseg.stages.contours import maxent_predict
    from tmseg.stages.words import quantize

    if source.header.kind == Kind.CODEBOOK:
        return quantize(images, source, run)
    return maxent_predict(images, source, PredictSettings(), run)


def _absent(key: str) -> Any:
    return type(None)


def _photographs(source: Source, images: Images | None, full: bool = False) -> Fetch:
    if images is None:
        return _absent
    return images.read_with(replace(images.settings, full=full)).paired_with(source).fetch


def overlay_pngs(
    source: Source, images: Images | None, run: Run, in_folder: bool = True
) -> Iterator[tuple[str, bytes]]:
    draw = partial(_overlay_png, Colours(source.header.classes), in_folder)
    return run.each(draw, source, "render", _photographs(source, images, full=True))


def _overlay_png(
    colours: Colours, in_folder: bool, record: Record, image: Record | None
) -> tuple[str, bytes]:
    if image:
        check_same_size(record, image, "image")
    photograph = Image.fromarray(overlays.full_size(image)) if image else None
    picture = overlays.overlay(record, record.geometry.size, photograph, colours)
    return record.key, encode(
        picture, {"kind": "picture", "key": record.key, "in_folder": in_folder}
    )


@dataclass
class _Overview:
    """What is learnt from all the images, before those that are shown are drawn."""

    areas: dict[str, dict[int, int]] = field(default_factory=dict)
    confidences: dict[str, float] = field(default_factory=dict)
    scores: Scores | None = None

    @classmethod
    def of(cls, source: Source, truth: TruthSet | None, match: str | None, run: Run) -> "_Overview":
        overview = cls()
        if source.header.kind.has_labels:
            for key, areas, confidence in run.each(_glance, source, "reading"):
                overview.areas[key] = areas
                if isinstance(confidence, Real):
                    overview.confidences[key] = float(confidence)
        if truth:
            overview.scores = evaluate(source, truth, ScoreSettings(match=match), run)
        return overview

    def ordered(self, keys: list[str], order: str) -> list[str]:
        if order == "worst":
            if not self.scores:
                raise SettingError("--order worst needs --truth")
            scores, images = self.scores.scores, self.scores.images
            by = next(n for n in ("miou", "ari", "covering", "boundary_ods") if n in scores)
            return sorted(keys, key=lambda key: images[key].get(by, np.inf))
        if order == "confidence" and not self.confidences:
            raise SettingError("--order confidence needs labels from a model that tmseg learn made")
        known = self.confidences if order == "confidence" else {}
        return sorted(keys, key=lambda key: known.get(key, np.inf))


def _glance(record: Record) -> tuple[str, dict[int, int], Any]:
    ids, counts = np.unique(record.geometry.expand(record.arrays["labels"]), return_counts=True)
    return record.key, dict(zip(ids.tolist(), counts.tolist())), record.notes.get("confidence")


def _colours_and_legend(
    source: Source, truth: TruthSet | None, overview: _Overview
) -> tuple[Painter, list[LegendRow]]:
    """The colours and their legend. A true class takes the colour of the label that meets it."""
    colours, rows = Colours(source.header.classes), legend_rows(source.header, overview.areas)
    scores = overview.scores
    if not (scores and scores.evaluation.classes):
        return Painter(colours, Colours(truth.classes if truth else None)), rows
    assignment, names = scores.evaluation.assignment, scores.class_names
    labels = {assignment[row.label]: row.label for row in rows[::-1] if row.label in assignment}
    if scores.settings["match"] != "none":
        notes = {label: f"matched to {names.get(id_, id_)}" for label, id_ in assignment.items()}
        rows = [row._replace(note=notes.get(row.label or 0, "matched to no class")) for row in rows]
    spare, true = count(max((row.label or 0 for row in rows), default=-1) + 1), []
    for id_ in scores.evaluation.classes:
        label = labels.get(id_)
        true.append(LabelClass(id_, "", colours[next(spare) if label is None else label]))
        if label is None and rows:
            name, colour = names.get(id_, f"class {id_}"), Colours(tuple(true[-1:]))[id_]
            rows.append(LegendRow(None, name, colour, note="only in the truth"))
    return Painter(colours, Colours(tuple(true)), assignment), rows


def _panels(
    painter: Painter, record: Record, image: Record | None, truth: Truth | None
) -> dict[str, Image.Image]:
    if image:
        check_same_size(record, image, "image")
    if truth:
        check_size(truth, record.geometry.size, record.key)
    return painter.panels(record, image, truth)


def sheet_png(
    source: Source,
    images: Images | None,
    truth: TruthSet | None,
    match: str | None,
    settings: RenderSettings,
    run: Run,
) -> bytes:
    """Thumbnails of all the results; or of just one with nothing to compare, its overlay."""
    if len(source.keys) == 1 and not (truth or settings.columns):
        return next(overlay_pngs(source, images, run, in_folder=False))[1]
    scored = source.header.shared_ids or settings.order == "worst"
    overview = _Overview.of(source, truth if scored else None, match, run)
    keys = overview.ordered(source.keys, settings.order or "name")[: settings.limit]
    overview.areas = {key: overview.areas.get(key, {}) for key in keys}  # For a shorter legend.
    painter, rows = _colours_and_legend(source, truth, overview)
    others = _photographs(source, images), truth.fetch if truth else _absent
    drawn = run.each(partial(_panels, painter), replace(source, keys=keys), "render", *others)
    groups = [
        (key, [pictures[name] for name in ("image", "result", "truth") if name in pictures])
        for pictures, key in zip(drawn, keys)
    ]
    return encode(contact_sheet(groups, settings.columns, rows), {"kind": "picture"})


def report(
    source: Source,
    images: Images | None,
    truth: TruthSet | None,
    match: str | None,
    settings: RenderSettings,
    run: Run,
) -> str:
    overview = _Overview.of(source, truth, match, run)
    order = settings.order or (
        "worst" if truth else "confidence" if overview.confidences else "name"
    )
    keys = overview.ordered(source.keys, order)[: settings.limit]
    painter, rows = _colours_and_legend(source, truth, overview)
    wanted = _examples_wanted(rows, {key: overview.areas.get(key, {}) for key in keys})
    others = _photographs(source, images), truth.fetch if truth else _absent
    drawn = run.each(
        partial(_entry, painter),
        replace(source, keys=keys),
        "render",
        *others,
        lambda key: partial(list, wanted[key]),
    )
    entries = [
        replace(each, areas=overview.areas.get(key, {}), confidence=overview.confidences.get(key))
        for each, key in zip(drawn, keys)
    ]
    heading = f"{len(keys)} of {len(source.keys)} images, {_ORDERS[order]}"
    document = overview.scores.document() if overview.scores else None
    summary = "\n".join(stage_lines(source.header.stages))
    return report_page(entries, heading, rows, summary, document)


def _examples_wanted(
    rows: list[LegendRow], areas: Mapping[str, Mapping[int, int]]
) -> dict[str, list[int]]:
    """The labels to show from each image: a spread of the half of the images that have most."""
    wanted = defaultdict(list)
    for label in (row.label for row in rows if row.label is not None):
        shares = {key: own[label] / sum(own.values()) for key, own in areas.items() if label in own}
        best = sorted(shares, key=lambda key: -shares[key])
        for key in best[:: max(1, len(best) // (2 * EXAMPLES))][:EXAMPLES]:
            wanted[key].append(label)
    return wanted


def _entry(
    painter: Painter, record: Record, image: Record | None, truth: Truth | None, wanted: list[int]
) -> Entry:
    pictures = {n: Inline.of(p) for n, p in _panels(painter, record, image, truth).items()}
    if not (image and wanted):
        return Entry(record.key, pictures)
    labels = record.geometry.expand(record.arrays["labels"], image.geometry.work)
    photograph = Image.fromarray(overlays.to_rgb(image.arrays["image"]))
    examples = {
        label: Inline.of(example(labels, label, photograph, painter.colours[label]))
        for label in wanted
        if (labels == label).any()
    }
    return Entry(record.key, pictures, examples)
