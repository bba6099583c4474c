"""One image's pictures: the image, the result, the truth and the errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from tmseg.core.geometry import Geometry
from tmseg.core.header import ClassList, Kind
from tmseg.core.records import VOID, Record, Truth
from tmseg.io.masks.legend import looked_up
from tmseg.maps.regions import Regions
from tmseg.metrics.objects import outcome_map
from tmseg.report import lettering, overlays
from tmseg.report.colours import Colours
from tmseg.report.overlays import Style, sampled
from tmseg.report.sheet import thumbnail_shape


class Scene(NamedTuple):
    """What is drawn for one image."""

    record: Record
    photograph: Image.Image | None = None  # Of any size.
    truth: Truth | None = None
    width: tuple[float, str] | None = None  # The image's real width and its unit, if it has one.
    # The record's regions, and the number of each. Those with 0 are left out.
    regions: tuple[Regions, np.ndarray] | None = None
    # In a series in T, by object: the (x, y) of its centre in the frames up to this one.
    paths: Mapping[int, np.ndarray] = {}

    def photograph_at(self, shape: tuple[int, ...]) -> Image.Image | None:
        """The photograph, if there is one, resized to this height and width."""
        size = shape[1], shape[0]
        return self.photograph and self.photograph.resize(size, Image.Resampling.LANCZOS)


@dataclass(frozen=True)
class PanelPainter:
    """`assignment` gives the true class that each label stands for, where they are compared.

    The background is painted only if it is among the `kept` classes.
    """

    colours: Colours
    style: Style = field(default_factory=Style)
    numbers: bool = False
    kept: tuple[int, ...] = ()
    truth_colours: Colours = field(default_factory=Colours)
    assignment: Mapping[int, int] | None = None
    scores_objects: bool = False

    def paints(self, label: int | None) -> bool:
        """Whether this label is painted over the image."""
        return label in self.kept if self.kept else label not in self.colours.background

    def result(self, scene: Scene, shape: tuple[int, ...]) -> Image.Image:
        """The scene's record over its photograph, with any numbers, paths and scale bar."""
        photograph, shown = scene.photograph_at(shape), None
        if scene.regions:
            regions, numbers = scene.regions
            painted = np.isin(regions.labels, self.colours.background, invert=True)
            painted |= (regions.objects > 0) | np.isin(regions.labels, self.kept)
            region_at = sampled(regions, shape)
            shown = np.r_[False, painted & (numbers > 0)][region_at]
        picture = overlays.overlay(scene.record, shape, photograph, self.colours, self.style, shown)
        if scene.paths:
            objects = sampled(scene.record.arrays["objects"], shape, scene.record.geometry)
            visible = scene.paths.keys() & set(np.unique(objects[... if shown is None else shown]))
            scale = shape[1] / scene.record.geometry.size[1]
            overlays.draw_paths(picture, {n: scene.paths[n] for n in sorted(visible)}, scale)
        if scene.regions and self.numbers:
            lettering.write_numbers(picture, region_at, numbers)
        if scene.width:
            lettering.draw_scale_bar(picture, *scene.width)
        return picture

    def panels(self, scene: Scene) -> dict[str, Image.Image]:
        """Thumbnails, by caption."""
        record, truth = scene.record, scene.truth
        shape = thumbnail_shape(record.geometry.size)
        photograph = scene.photograph_at(shape)
        scene, pictures = scene._replace(photograph=photograph), {}
        if photograph:
            pictures["image"] = photograph
        if "unmasked" in record.arrays:
            geometry = Geometry.from_json(record.notes["unmasked"])
            before = Record("", Kind.LABELS, geometry, {"labels": record.arrays["unmasked"]})
            pictures["before cleaning"] = self.result(Scene(before, photograph), shape)
        pictures["result"] = self.result(scene, shape)
        if truth and truth.segmentations:
            pictures |= self._against(record, truth, shape, photograph)
        elif truth and truth.boundaries:
            ink = truth.boundaries[0] * np.uint8(255)
            pictures["truth"] = overlays.overlay_lines(ink, shape, photograph)
        return pictures

    def _against(
        self, record: Record, truth: Truth, shape: tuple[int, ...], photograph: Image.Image | None
    ) -> dict[str, Image.Image]:
        true, arrays, geometry = truth.segmentations[0], record.arrays, record.geometry
        objects = truth.objects if "objects" in arrays else None  # So that the two look alike.
        classes, apart = sampled(true, shape), None if objects is None else sampled(objects, shape)
        drawn = overlays.overlay_labels(classes, photograph, self.truth_colours, self.style, apart)
        if self.scores_objects and objects is not None:
            found = geometry.expand(arrays["objects"])
            outcomes = outcome_map(found, np.where(true == VOID, VOID, objects))
            shrunk = sampled(outcomes, shape), sampled(found, shape), classes == VOID
            return {"truth": drawn, "errors": overlays.overlay_outcomes(*shrunk, photograph)}
        if self.assignment is None:
            return {"truth": drawn}
        meant = looked_up(sampled(arrays["labels"], shape, geometry), dict(self.assignment), VOID)
        return {"truth": drawn, "errors": overlays.overlay_errors(meant, classes, photograph)}


def thumbnail(
    image: Record, result: Record | None = None, classes: ClassList | None = None
) -> Image.Image:
    """An image, or a result drawn over it, as a tile for `contact_sheet`."""
    scene = Scene(result or image, Image.fromarray(overlays.to_rgb(image.arrays["image"])))
    shape = thumbnail_shape(scene.record.geometry.size)
    photograph = scene.photograph_at(shape)
    if photograph and not result:
        return photograph
    return PanelPainter(Colours(classes)).result(scene, shape)
