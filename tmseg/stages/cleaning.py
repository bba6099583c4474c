"""The stages `mask` and `refine`, which clean label maps."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.cleaning import MaskSettings, RefineSettings
from tmseg.io.images.sources import Images
from tmseg.maps.masks import apply_mask
from tmseg.maps.vote import vote
from tmseg.stages.enlarging import at_full_size
from tmseg.stages.run import Run, check_same_size


@dataclass(frozen=True)
class Masking:
    """The step that cleans one label map with the frequency or the connection mask."""

    settings: MaskSettings
    seed: int

    def header(self, labels: Header) -> Header:
        """The header of the cleaned labels."""
        resolved = {"auto": True} if self.settings.auto else _resolved(self.settings)
        return labels.after("mask", resolved | {"seed": self.seed}, Kind.LABELS)

    def __call__(self, record: Record) -> Record:
        settings, labels, notes = self.settings, cell_labels(record), {}
        if settings.auto:
            from tmseg.maps.auto_mask import choose_mask

            settings = choose_mask(labels, seed=self.seed, key=record.key)
            notes = {"mask": _resolved(settings)}
        masked = apply_mask(labels, settings, seed=self.seed, key=record.key)
        if record.cells == record.geometry:
            return _cleaned(record, record.geometry, masked, notes)
        # Detail that is finer than a cell stays wherever the mask leaves the cell alone.
        pixels, expand = record.arrays["labels"], record.cells.expand
        changed = expand(masked != labels) & (pixels != VOID)
        cleaned = _cleaned(record, record.cells, masked, notes)
        return cleaned.with_pixel_labels(np.where(changed, expand(masked), pixels))


def cell_labels(record: Record) -> np.ndarray:
    """The most frequent label in each of the record's cells."""
    cells, labels = record.cells, record.arrays["labels"]
    if cells == record.geometry:
        return labels
    numbers = np.arange(cells.grid[0] * cells.grid[1], dtype=np.int32).reshape(cells.grid)
    grid = cells.contract(vote(record.geometry.expand(labels), cells.expand(numbers)))
    assert grid is not None
    return grid


def _resolved(settings: MaskSettings) -> dict[str, Any]:
    """The settings that the mask really uses, for the header and the notes."""
    resolved = {"method": settings.method, "size": settings.window, "iterations": settings.passes}
    own = {"proportion": settings.proportion} if settings.method == "connection" else {}
    return resolved | own


def _cleaned(
    record: Record, geometry: Geometry, labels: np.ndarray, notes: dict[str, Any]
) -> Record:
    """A record of these labels. It keeps the original ones too, which the report shows."""
    arrays = {"labels": labels, "unmasked": record.arrays.get("unmasked", record.arrays["labels"])}
    notes = {"unmasked": record.geometry.to_json()} | record.notes | notes
    notes.pop("cells", None)
    return Record(record.key, Kind.LABELS, geometry, arrays, notes)


def mask(labels: Source, settings: MaskSettings, run: Run) -> Source:
    """The labels, each cleaned by the mask that `settings` describe."""
    step = Masking(settings, run.seed)
    return labels.derive(step.header(labels.header), step)


def voted_header(labels: Header, regions: Header) -> Header:
    """The header of labels that `vote_in_regions` has refined."""
    return labels.after("refine", {"regions": regions.stages}, Kind.LABELS)


def vote_in_regions(record: Record, regions: Record) -> Record:
    """The labels, with each of the `regions` given the label that most of its pixels have."""
    check_same_size(record, regions, "map of regions")
    work = max(record.geometry.work, regions.geometry.work)
    geometry = replace(record.geometry, work=work, patch=1)
    labels, areas = (r.geometry.expand(r.arrays["labels"], work) for r in (record, regions))
    # Void stays void, as in the masks.
    return _cleaned(record, geometry, np.where(labels < 0, labels, vote(labels, areas)), {})


def refine_by_regions(labels: Source, regions: Source) -> Source:
    """`vote_in_regions` for every image."""
    return labels.derive(voted_header(labels.header, regions.header), vote_in_regions, regions)


@dataclass(frozen=True)
class Snapping:
    """The step that moves the borders of labels onto the image's edges."""

    settings: RefineSettings

    def header(self, labels: Header, images: Header) -> Header:
        """The header of the refined labels."""
        return labels.after("refine", asdict(self.settings) | images.facts.to_json(), Kind.LABELS)

    def __call__(self, record: Record, image: Record) -> Record:
        from tmseg.maps.snapping import snap_to_edges

        check_same_size(record, image, "image")
        labels = record.geometry.expand(record.arrays["labels"], image.geometry.work)
        snapped = snap_to_edges(labels, image.arrays["image"], self.settings.radius)
        return at_full_size(_cleaned(record, image.geometry, snapped, {}), image)


class Upsampling(Snapping):
    """The step that brings a coarse grid of labels to full size, along the image's edges.

    It uses the grid's probabilities. After a mask there are none, and the labels stand in.
    """

    def header(self, labels: Header, images: Header) -> Header:
        """The header of the full-size labels."""
        return labels.after("upsample", {}, Kind.LABELS)

    def __call__(self, record: Record, image: Record) -> Record:
        import cv2

        from tmseg.maps.upsampling import label_pixels

        labels, shares = record.arrays["labels"], record.arrays.get("probabilities")
        if shares is None:
            shares = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        (rows, columns), pixels = labels.shape, image.arrays["image"]
        patch = max(1, round(max(pixels.shape[:2]) / max(rows, columns)))
        if (full := image.arrays.get("full")) is None:
            full = cv2.convertScaleAbs(pixels, alpha=255)
        pixels = cv2.resize(pixels, (columns * patch, rows * patch))
        found = label_pixels(shares.astype(np.float32), patch, pixels, full)
        kept = {name: array for name, array in record.arrays.items() if name != "probabilities"}
        return replace(record, arrays=kept).with_pixel_labels(found)


def refine_by_images(labels: Source, images: Images, settings: RefineSettings) -> Source:
    """The labels, with their borders moved onto the edges of their images."""
    step = Snapping(settings)
    return labels.derive(step.header(labels.header, images.header), step, images.in_full())
