"""`segment --model` with a learnt model of format 2."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tmseg.core.errors import SettingError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.records import Record
from tmseg.features.backbones.filters import Filters
from tmseg.io.artifacts.schema import require
from tmseg.maps.upsampling import enlarge_labels
from tmseg.segmenters.base import Setup
from tmseg.segmenters.classes import LearntSegmenter
from tmseg.supervised import version2


@dataclass(frozen=True)
class Version2Segmenter(LearntSegmenter):
    """Adapts records to a `Version2Model`."""

    model: version2.Version2Model

    @classmethod
    def opened(
        cls, made: Header, arrays: Mapping[str, np.ndarray], setup: Setup[float | None]
    ) -> "Version2Segmenter":
        """The segmenter of a stored model's header and arrays."""
        if setup.settings:
            raise SettingError("--scale needs a model of format 3 or later; learn this one again")
        facts, settings = made.facts, setup.reading_of(made.facts, full=True)
        backbone = setup.run.network().as_stored(facts) if facts.weights else Filters(True)
        model = version2.Version2Model(arrays, backbone, absolute=not settings.max_side)
        require(model.is_whole, "its weights do not fit its features")
        return cls(settings, made, arrays, model)

    def with_probabilities(self, image: Record) -> Record:
        """Refuse, since this format has no calibrated probabilities."""
        raise SettingError("a model of format 2 gives no probabilities; learn it again")

    def label(self, image: Record) -> Record:
        """The labels of an image, at its full size."""
        pixels, full = self.model.working_copy(image.arrays["image"], image.arrays.get("full"))
        labels, confidence = self.model.label(pixels, image.geometry.size)
        arrays = {"labels": enlarge_labels(labels, pixels, full)}
        notes = {"confidence": round(confidence, 4)}
        return Record(image.key, Kind.LABELS, Geometry.plain(image.geometry.size), arrays, notes)

    @property
    def _identifying(self) -> list[str]:
        return [name for name in version2.IDENTIFYING if name in self.arrays]
