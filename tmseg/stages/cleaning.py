"""`mask` and `refine`."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.maps.masks import apply_mask
from tmseg.maps.vote import vote
from tmseg.records import Batch, Geometry, Record, Source
from tmseg.settings import MaskSettings, RefineSettings
from tmseg.stages.run import Run, check_same_size, paired


def mask(labels: Source, settings: MaskSettings, run: Run) -> Batch:
    resolved = {"auto": True} if settings.auto else _resolved(settings)
    header = labels.header.after("mask", resolved | {"seed": run.seed}, "labels")
    return Batch(header, run.each(partial(_mask, settings, run.seed), labels, "mask"))


def _resolved(settings: MaskSettings) -> dict[str, Any]:
    resolved = {"method": settings.method, "size": settings.window, "iterations": settings.passes}
    return resolved | (
        {"proportion": settings.proportion} if settings.method == "connection" else {}
    )


def _mask(settings: MaskSettings, seed: int, record: Record) -> Record:
    labels, notes = record.arrays["labels"], {}
    if settings.auto:
        from tmseg.maps.auto_mask import choose_mask

        settings = choose_mask(labels, seed=seed, key=record.key)
        notes = {"mask": _resolved(settings)}
    masked = apply_mask(labels, settings, seed=seed, key=record.key)
    return _cleaned(record, record.geometry, masked, notes)


def _cleaned(
    record: Record, geometry: Geometry, labels: np.ndarray, notes: dict[str, Any]
) -> Record:
    """The first labels stay with the record, for the report's before and after."""
    arrays = {"labels": labels, "unmasked": record.arrays.get("unmasked", record.arrays["labels"])}
    notes = {"unmasked": record.geometry.to_json()} | record.notes | notes
    return Record(record.key, geometry, arrays, notes)


def refine_by_regions(labels: Source, regions: Source, run: Run) -> Batch:
    header = labels.header.after("refine", {"regions": regions.header.stages}, "labels")
    return Batch(header, run.each(_vote, labels, "refine", paired(labels, regions)))


def _vote(record: Record, regions: Record) -> Record:
    check_same_size(record, regions, "map of regions")
    geometry = replace(
        record.geometry, work=max(record.geometry.work, regions.geometry.work), patch=1
    )
    labels, areas = (
        r.geometry.expand(r.arrays["labels"], geometry.work) for r in (record, regions)
    )
    # Void stays void, as in the masks.
    return _cleaned(record, geometry, np.where(labels < 0, labels, vote(labels, areas)), {})


def refine_by_images(labels: Source, images: Source, settings: RefineSettings, run: Run) -> Batch:
    header = labels.header.after("refine", asdict(settings) | images.header.facts, "labels")
    return Batch(
        header, run.each(partial(_snap, settings), labels, "refine", paired(labels, images))
    )


def _snap(settings: RefineSettings, record: Record, image: Record) -> Record:
    from tmseg.maps.snapping import snap_to_edges

    check_same_size(record, image, "image")
    labels = record.geometry.expand(record.arrays["labels"], image.geometry.work)
    snapped = snap_to_edges(labels, image.arrays["image"], settings.radius)
    return _cleaned(record, image.geometry, snapped, {})
