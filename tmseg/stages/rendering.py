"""`render`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tmseg.errors import SettingError
from tmseg.io import png
from tmseg.io.artifact import spool
from tmseg.io.schema import parse_geometry
from tmseg.io.truth import TruthSet, check_size
from tmseg.records import Geometry, Record, Source, Truth
from tmseg.report import overlays
from tmseg.report.page import Entry, report_page, typical_patches
from tmseg.report.summary import stage_lines
from tmseg.settings import PredictSettings, ScoreSettings
from tmseg.stages.contours import maxent_predict
from tmseg.stages.run import Fetch, Run, check_same_size, paired
from tmseg.stages.scoring import evaluate
from tmseg.stages.words import quantize


def drawable(source: Source, images: Source | None, run: Run) -> Source:
    """A codebook or a tagger has no images of its own, so it is applied to the given ones."""
    if source.keys:
        return source
    if images is None:
        raise SettingError(f"{source.name} holds a {source.header.kind} model; it needs --images")
    if source.header.kind == "codebook":
        return spool(quantize(images, source, run))
    return spool(maxent_predict(images, source, PredictSettings(), run))


def _absent(key: str) -> Any:
    return type(None)


def _photographs(source: Source, images: Source | None) -> Fetch:
    return paired(source, images) if images else _absent


def overlay_pngs(source: Source, images: Source | None, run: Run) -> Iterator[tuple[str, bytes]]:
    return run.each(_overlay_png, source, "render", _photographs(source, images))


def _overlay_png(record: Record, image: Record | None) -> tuple[str, bytes]:
    if image:
        check_same_size(record, image, "image")
    mark = {"kind": "picture", "key": record.key, "in_folder": True}
    return record.key, png.encode(overlays.overlay(record, image), mark)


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
        geometry = parse_geometry(record.notes["unmasked"])
        before = Record(record.key, geometry, {"labels": record.arrays["unmasked"]})
        pictures["before cleaning"] = overlays.overlay(before, image)
    pictures["result"] = overlays.overlay(record, image)
    if truth:
        check_size(truth, record.geometry.size, record.key)
        if truth.segmentations:
            arrays = {"labels": truth.segmentations[0]}
        else:
            arrays = {"strength": (truth.boundaries or [])[0] * 65535}
        drawn = Record(record.key, Geometry.plain(truth.shape), arrays)
        pictures["truth"] = overlays.overlay(drawn, image)
    if with_patches and image and "labels" in record.arrays:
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
    return png.encode(overlays.contact_sheet(groups, columns), {"kind": "picture"})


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
