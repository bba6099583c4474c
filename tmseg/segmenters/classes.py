"""`segment --model` with a model that `learn` made."""

from dataclasses import dataclass, replace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Facts, Header, Kind
from tmseg.core.records import Record, Source, digest
from tmseg.features.backbones.dinov2 import Network
from tmseg.maps.upsampling import enlarge_labels
from tmseg.segmenters.base import Segmenter, Setup
from tmseg.supervised import pixel_model
from tmseg.supervised.tokens import width_of
from tmseg.supervised.version2 import ClassModel, resized


@dataclass(frozen=True)
class ClassSegmenter(Segmenter):
    made: Header
    model: ClassModel
    network: Network | None
    # How much a typical teaching image was shrunk, and each class's cross-validated IoU or -1.
    zoom: float
    validation: np.ndarray

    options = frozenset({"weights", "device"})

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[None]) -> "ClassSegmenter":
        facts, arrays = saved.header.facts, saved.shared
        network = setup.run.network().as_stored(facts) if facts.weights else None
        reading = setup.reading_of(facts, full=True)
        model = ClassModel.from_arrays(arrays, absolute=not reading.max_side)
        inputs = pixel_model.input_count(len(model.ids))
        if len(model.weights) != width_of(network) + 1 or (
            model.pixels and len(model.pixels.ramps) != inputs
        ):
            raise DataError(f"{saved.name}: its weights do not fit its features; learn it again")
        return cls(reading, saved.header, model, network, arrays["zoom"].item(), arrays["iou"])

    @property
    def ious(self) -> dict[str, float | None]:
        """Each class's cross-validated IoU, or None where there was too little of it to tell."""
        known = dict(zip(self.model.ids.tolist(), self.validation.tolist()))
        return {
            each.name: known[each.id] if known.get(each.id, -1) >= 0 else None
            for each in self.made.classes or ()
        }

    def artifact(self) -> Source:
        facts = replace(self.made.facts, max_side=self.reading.max_side, bands=self.reading.bands)
        arrays = self.model.arrays() | {"zoom": np.array(self.zoom), "iou": self.validation}
        return Source("the model", replace(self.made, facts=facts), shared=arrays)

    def header(self, images: Header) -> Header:
        model = digest(*self.model.arrays().values())
        settings = {"model": model, "max_side": self.reading.max_side, "bands": self.reading.bands}
        facts = self.made.facts | images.facts
        made = replace(self.made, facts=facts, skipped=images.skipped)
        return made.after("segment", settings, Kind.LABELS, Facts(model=model), shared_ids=True)

    def label(self, image: Record) -> Record:
        pixels, full, size = image.arrays["image"], image.arrays.get("full"), image.geometry.size
        if self.model.scale.absolute and self.zoom < 1:
            pixels, full = resized(pixels, self.zoom), np.rint(pixels * 255).astype(np.uint8)
        labels, confidence = self.model.label(self.network, pixels, size)
        arrays = {"labels": enlarge_labels(labels, pixels, full)}
        notes = {"confidence": round(confidence, 4)}
        return Record(image.key, Kind.LABELS, Geometry.plain(size), arrays, notes)
