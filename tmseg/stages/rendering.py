"""`render`: overlays at full size, a contact sheet, or the report."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import Kind, LabelClass
from tmseg.core.planes import has_t
from tmseg.core.records import Source, unchanged
from tmseg.core.settings.boundaries import PredictSettings
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.rendering import RenderSettings
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.class_choice import ids_named
from tmseg.io.images.sources import Images
from tmseg.io.masks.truth import TruthSet
from tmseg.io.output.png_mark import encode
from tmseg.maps.tracks import paths
from tmseg.report import overlays
from tmseg.report.colours import Colours
from tmseg.report.legend import EXAMPLES, LegendRow, legend_rows
from tmseg.report.page import report_page, sizes_section
from tmseg.report.panels import PanelPainter, Scene
from tmseg.report.scores import Scores
from tmseg.report.sheet import contact_sheet
from tmseg.report.summary import stage_lines
from tmseg.stages.inventory import Inventory, inventories
from tmseg.stages.measuring import Table
from tmseg.stages.run import Run
from tmseg.stages.scenes import drawn, overlay_png, report_entry
from tmseg.stages.scoring import evaluate
from tmseg.stages.set_figures import distributions

log = logging.getLogger(__name__)

_HEADLINE_SCORES = "object_f1", "miou", "ari", "covering", "boundary_ods"
_MOST_SUMMARY_ROWS = 255
_MOST_ROWS_UNFOLDED = 3  # A longer plot would push the images out of sight.
_TRAIL = 30  # A track's path is drawn for this many frames back.
_ORDERS = {"name": "by name", "worst": "worst first", "confidence": "least sure first"}


def drawable(source: Source, images: Images | None, run: Run) -> Source:
    """The records to draw: the source's own, or what a codebook or tagger makes of the images."""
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


@dataclass(frozen=True)
class Rendering:
    """One run of `render`. Results that need a pass over all the images are computed only once."""

    source: Source
    images: Images | None
    settings: RenderSettings
    run: Run
    truth: TruthSet | None = None
    scoring: ScoreSettings = ScoreSettings()  # noqa: RUF009 - frozen

    def as_pictures(self) -> Source:
        """The source, described so that `--resume` notices anything that would change a picture."""
        source, made = self.source, asdict(self.settings) | {"classes": self.source.header.classes}
        if self.images:
            made["photographs"] = asdict(self.images.settings)
            source = source.derive(source.header, unchanged, self.images)  # For its stamps.
        header = source.header.after("render", made, Kind.PICTURES)
        return replace(source, header=header, planes={}, in_tiff=frozenset())

    def overlays(self, keys: list[str], in_folder: bool = True) -> Iterator[tuple[str, bytes]]:
        """Each key with the PNG of its overlay, at the image's full size."""
        draw = partial(overlay_png, self._painter(), in_folder)
        for key, data, reduced in self._each(draw, keys, full=True):
            if reduced:
                log.info("%s is drawn at %dx%d; it is too large for one picture", key, *reduced)
            yield key, data

    def sheet(self) -> bytes:
        """A PNG of thumbnails with a legend. Against true objects, it marks the wrong ones."""
        keys = self._ordered(self.settings.order or "name")
        header = self.source.header
        scores = self._scores if header.shared_ids or header.facts.objects else None
        painter, rows = self._with_legend(keys, scores)
        shown = "image", "result", "truth", *["errors"] * painter.scores_objects
        if painter.scores_objects:
            rows += [LegendRow(None, o.name.lower(), rgb) for o, rgb in overlays.OUTCOMES.items()]
        groups = [
            {name: each[name] for name in shown if name in each}
            for each in self._each(painter.panels, keys)
        ]
        entries = [(key, list(each.values())) for key, each in zip(keys, groups)]
        captions = [*dict.fromkeys(name for each in groups for name in each)]
        sheet = contact_sheet(entries, self.settings.columns, rows, captions)
        return encode(sheet, {"kind": "picture"})

    def report(self) -> str:
        """The HTML page."""
        source, areas, sure = self.source, self._areas, self._confidences
        order = self.settings.order or ("worst" if self.truth else "confidence" if sure else "name")
        keys = self._ordered(order)
        painter, rows = self._with_legend(source.keys, self._scores)
        wanted = _examples_wanted(rows, {key: areas.get(key, {}) for key in keys})
        entries = [
            replace(each, areas=areas.get(each.key, {}), confidence=sure.get(each.key))
            for each in self._each(partial(report_entry, painter, wanted), keys)
        ]
        heading = f"{len(keys)} of {len(source.keys)} images, {_ORDERS[order]}"
        document = self._scores.document() if self._scores else None
        summary = "\n".join(stage_lines(source.header.stages))
        return report_page(entries, heading, rows, summary, document, self._sizes(painter))

    @cached_property
    def _inventories(self) -> list[Inventory]:
        has_labels = self.source.header.kind.has_labels
        return inventories(self.source, self.images, self.settings, self.run) if has_labels else []

    @cached_property
    def _areas(self) -> dict[str, Counter[int]]:
        """Each plane's pixels by label."""
        areas: dict[str, Counter[int]] = defaultdict(Counter)
        for each in self._inventories:
            columns = (each.sections[name].tolist() for name in ("plane", "label", "pixels"))
            for plane, label, pixels in zip(*columns):
                areas[each.keys[plane]][label] += pixels
        return areas

    @cached_property
    def _confidences(self) -> dict[str, float]:
        return {key: value for each in self._inventories for key, value in each.confidences.items()}

    @cached_property
    def _scores(self) -> Scores | None:
        return evaluate(self.source, self.truth, self.scoring, self.run) if self.truth else None

    @cached_property
    def _paths(self) -> dict[str, dict[int, np.ndarray]]:
        """By series in T, the path of each of its objects."""
        source = self.source
        return {
            stack: paths(self.run.records(source, keys))
            for stack, keys in source.stacks().items()
            if source.header.facts.objects and keys[0] not in source.too_large
            if has_t(source.planes.get(keys[0]))
        }

    def _trails(self, key: str) -> dict[int, np.ndarray]:
        """By object of this plane's moment, the last stretch of its path."""
        trails = {}
        for number, path in self._paths.get(self.source.file_key(key), {}).items():
            if path[0, 0] <= (now := self.source.planes[key].index[0]) <= path[-1, 0]:
                first, last = path[:, 0].searchsorted([now - _TRAIL, now + 1])
                trails[number] = path[first:last, 1:]
        return trails

    def _ordered(self, order: str) -> list[str]:
        """The keys that are shown."""
        keys, ranks = self.source.keys, self._confidences if order == "confidence" else {}
        if order == "worst":
            if not self._scores:
                raise SettingError("--order worst needs --truth")
            by = next(name for name in _HEADLINE_SCORES if name in self._scores.scores)
            known = {key: own[by] for key, own in self._scores.images.items() if by in own}
            # The objects of a stack are scored as whole bodies.
            ranks = {k: known.get(k, known.get(self.source.file_key(k), np.inf)) for k in keys}
        if order == "confidence" and not ranks:
            raise SettingError("--order confidence needs labels from a model that tmseg learn made")
        if len(keys) > self.settings.limit:
            log.info("%d of %d images are shown; see --limit", self.settings.limit, len(keys))
        return sorted(keys, key=lambda key: ranks.get(key, np.inf))[: self.settings.limit]

    def _painter(self) -> PanelPainter:
        classes, settings = self.source.header.classes, self.settings
        style = overlays.Style(settings.outline, settings.opacity)
        kept = ids_named(settings.keep, classes, "--keep")
        true = Colours(self.truth.classes if self.truth else None)
        return PanelPainter(Colours(classes), style, settings.numbers, kept, true)

    def _with_legend(
        self, keys: list[str], scores: Scores | None
    ) -> tuple[PanelPainter, list[LegendRow]]:
        """The painter and the legend. A true class gets the colour of the label matched to it."""
        painter = self._painter()
        rows = legend_rows(self.source.header, {key: self._areas[key] for key in keys})
        kept = (each.sections["label"][each.sections["kept"]] for each in self._inventories)
        painted = set(filter(painter.paints, set().union(*(each.tolist() for each in kept))))
        if self.images:
            rows = [row if row.label in painted else row._replace(colour=None) for row in rows]
        painter = replace(painter, scores_objects=bool(scores and "object_f1" in scores.scores))
        if not (scores and scores.evaluation.classes):
            return painter, rows
        meant, names = scores.evaluation.assignment, scores.class_names
        labels = {meant[row.label]: row.label for row in rows[::-1] if row.label in meant}
        if scores.settings["match"] != "none":
            notes = {label: f"matched to {names.get(id_, id_)}" for label, id_ in meant.items()}
            rows = [r._replace(note=notes.get(r.label or 0, "matched to no class")) for r in rows]
        spare, true = count(max((row.label or 0 for row in rows), default=-1) + 1), []
        for id_ in scores.evaluation.classes:
            label = labels.get(id_)
            colour = painter.colours[next(spare) if label is None else label]
            is_bare = label is not None and label not in painted
            is_bare |= painter.scores_objects and names.get(id_) == "background"
            true.append(LabelClass(id_, "background" if is_bare else "", colour))
            if label is None and rows:
                name = names.get(id_, f"class {id_}")
                rows.append(LegendRow(None, name, colour, note="only in the truth"))
        return replace(painter, truth_colours=Colours(tuple(true)), assignment=meant), rows

    def _sizes(self, painter: PanelPainter) -> str:
        """The report's part with what `measure --per set --plot` gives."""
        from tmseg.report.plots import figure_picture
        from tmseg.report.size_plot import size_figure

        if not self._inventories:
            return ""
        try:
            found = distributions(self._inventories, self.source.header, wanted=painter.paints)
        except DataError as error:  # The pictures are of use all the same.
            return sizes_section([], error.message, None, True)
        table = Table.of(found.summary())
        rows = [dict(zip(table.heading, row)) for row in table.rows()][:_MOST_SUMMARY_ROWS]
        is_open = not self.truth and len(rows) <= _MOST_ROWS_UNFOLDED
        note = (
            f"Mean and D10 to D90 are of the {found.size.replace('_', ' ')}. The unit of length is "
            f"{found.unit or 'that of --pixel-size'}. Under each figure is its 95% interval over "
            "the images, if there are several. It leaves out the model's own error."
        )
        return sizes_section(rows, note, figure_picture(size_figure(found)), is_open)

    def _each(
        self, draw: Callable[[Scene], Any], keys: list[str], full: bool = False
    ) -> Iterator[Any]:
        """`draw` of each key's scene, on the workers. Unless `full`, with a working copy."""
        images, settings = self.images and self.images.paired_with(self.source), self.settings
        numbers: dict[str, np.ndarray] = {}
        by_region = settings.numbers or settings.filters or self.source.header.facts.objects
        for each in self._inventories if keys and by_region else ():
            numbers |= each.by_key(each.sections["region"] * each.sections["kept"])
        _ = self._paths  # This pass needs the workers, so it must end before the drawing begins.
        reading = replace(images.settings if images else ImageSettings(), full=full)
        fetches = (
            lambda key: partial(unchanged, images.read(key) if images else None),
            lambda key: self.truth.fetch(key) if self.truth else type(None),
            lambda key: partial(unchanged, numbers.get(key)),
            lambda key: partial(unchanged, self._trails(key)),
        )
        task = partial(drawn, draw, reading, settings.pixel_size)
        return self.run.each(task, replace(self.source, keys=keys), "render", *fetches)


def _examples_wanted(
    rows: list[LegendRow], areas: Mapping[str, Mapping[int, int]]
) -> dict[str, list[int]]:
    """By image, the labels for which it is an example in the legend.

    A label's examples are spread over the half of its images in which it covers most.
    """
    wanted = defaultdict(list)
    for label in (row.label for row in rows if row.label is not None):
        shares = {key: own[label] / sum(own.values()) for key, own in areas.items() if label in own}
        best = sorted(shares, key=lambda key: -shares[key])
        for key in best[:: max(1, len(best) // (2 * EXAMPLES))][:EXAMPLES]:
            wanted[key].append(label)
    return wanted
