"""`render`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tmseg.errors import SettingError
from tmseg.geometry import Geometry
from tmseg.header import Kind
from tmseg.io.images import Images
from tmseg.io.png_mark import encode
from tmseg.io.truth import TruthSet, check_size
from tmseg.records import Record, Source, Truth
from tmseg.report import overlays
from tmseg.report.page import Entry, report_page, typical_patches
from tmseg.report.summary import stage_lines
from tmseg.settings import PredictSettings, ScoreSettings
from tmseg.stages.contours import maxent_predict
from tmseg.stages.run import Fetch, Run, check_same_size
from tmseg.stages.scoring import evaluate
from tmseg.stages.words import quantize


def drawable(source: Source, images: Images | None, run: Run) -> Source:
    """A codebook or a tagger has no images of its own, so it is applied to the given ones."""
    if source.keys:
        return source
    if images is None:
        raise SettingError(f"{source.name} holds a {source.header.kind} model; it needs --images")
    if source.header.kind == Kind.CODEBOOK:
        return quantize(images, source, run)
    return maxent_predict(images, source, PredictSettings(), run)


def _absent(key: str) -> Any:
    return type(None)


def _photographs(source: Source, images: Source | None) -> Fetch:
    return images.paired_with(source).fetch if images else _absent


def overlay_pngs(source: Source, images: Source | None, run: Run) -> Iterator[tuple[str, bytes]]:
    return run.each(_overlay_png, source, "render", _photographs(source, images))


def _overlay_png(record: Record, image: Record | None) -> tuple[str, bytes]:
    if image:
        check_same_size(record, image, "image")
    mark = {"kind": "picture", "key": record.key, "in_folder": True}
    return record.key, encode(overlays.overlay(record, image), mark)


def _entries(
    source: Source, images: Source | None, truth: TruthSet | None, with_patches: bool, run: Run
) -> list[Entry]:
    others = _photographs(source, images), truth.fetch if truth else _absent
    return list(run.each(partial(_entry, with_patches), source, "render", *others))


def _entry(with_patches: bool, record: Record, image: Record | None, truth: Truth | None) -> Entry:
    pictures, patches = {}, {}
    if image:
        check_same_size(record, image, "image")
        pictures["image"] = overlays.to_picture(image.arrays["image"])
    if "unmasked" in record.arrays:
        geometry = Geometry.from_json(record.notes["unmasked"])
        before = Record(record.key, Kind.LABELS, geometry, {"labels": record.arrays["unmasked"]})
        pictures["before cleaning"] = overlays.overlay(before, image)
    pictures["result"] = overlays.overlay(record, image)
    if truth:
        check_size(truth, record.geometry.size, record.key)
        if truth.segmentations:
            arrays = {"labels": truth.segmentations[0]}
        else:
            arrays = {"strength": (truth.boundaries or [])[0] * 65535}
        kind = Kind.LABELS if truth.segmentations else Kind.BOUNDARIES
        drawn = Record(record.key, kind, Geometry.plain(truth.shape), arrays)
        pictures["truth"] = overlays.overlay(drawn, image)
    if with_patches and image and record.kind.has_labels:
        labels = record.geometry.expand(record.arrays["labels"], image.geometry.work)
        patches = typical_patches(labels, image.arrays["image"])
    return Entry(record.key, {name: overlays.thumbnail(p) for name, p in pictures.items()}, patches)


def sheet_png(
    source: Source,
    images: Source | None,
    truth: TruthSet | None,
    limit: int,
    columns: int | None,
    run: Run,
) -> bytes:
    entries = _entries(replace(source, keys=source.keys[:limit]), images, truth, False, run)
    groups = [
        (entry.key, [p for name, p in entry.pictures.items() if name != "before cleaning"])
        for entry in entries
    ]
    return encode(overlays.contact_sheet(groups, columns), {"kind": "picture"})


def report(
    source: Source, images: Source | None, truth: TruthSet | None, limit: int, run: Run
) -> str:
    keys, document = source.keys, None
    if truth:
        document = evaluate(source, truth, ScoreSettings(), run).document()
        by = next(
            name for name in ("ari", "covering", "boundary_ods") if name in document["scores"]
        )
        scores = document["images"]
        keys = sorted(keys, key=lambda key: scores[key].get(by, 2))
    shown = replace(source, keys=keys[:limit])
    entries = _entries(shown, images, truth, source.header.shared_ids, run)
    return report_page(entries, len(keys), "\n".join(stage_lines(source.header.stages)), document)
