"""`segment --model` with a model that `learn` made."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.commands.request import Request
from tmseg.core.errors import DataError, SettingError
from tmseg.core.geometry import Geometry
from tmseg.core.header import ClassList, Facts, Header, Kind, LabelClass
from tmseg.core.raster import Stretch
from tmseg.core.records import VOID, Record, Source, digest
from tmseg.io.artifacts.archive import reading
from tmseg.io.artifacts.schema import checked_array, require
from tmseg.io.images.image import Image
from tmseg.segmenters.base import Segmenter, Setup
from tmseg.segmenters.teaching_set import bands_of, field_of, metres_of
from tmseg.supervised.embedding import stretches
from tmseg.supervised.magnification import Field
from tmseg.supervised.predictor import Predictor
from tmseg.supervised.scale import Scale

log = logging.getLogger(__name__)
# In the bands and maps of one window with its margin, which several workers hold at once.
_WINDOW_FLOATS = 45_000_000
_COARSEST = 1 / 10


@dataclass(frozen=True)
class LearntSegmenter(Segmenter):
    """What the models of all format versions share."""

    made: Header
    arrays: Mapping[str, np.ndarray]  # As they are stored.

    options = frozenset({"weights", "device", "scale", "probabilities", "least_sure"})

    @classmethod
    def settings_of(cls, request: Request) -> float | None:
        return request["scale"]

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[float | None]) -> "LearntSegmenter":
        with reading(saved.name):
            if "zoom" not in saved.shared:
                return ClassSegmenter.opened(saved.header, saved.shared, setup)
            from tmseg.segmenters.classes_version2 import Version2Segmenter

            return Version2Segmenter.opened(saved.header, saved.shared, setup)

    @property
    def ious(self) -> dict[str, float | None]:
        """Each class's IoU on what was held out, or None where that had too little of it."""
        known = dict(zip(self.arrays["ids"].tolist(), self.arrays["iou"].tolist()))
        return {
            each.name: known[each.id] if known.get(each.id, -1) >= 0 else None
            for each in self.made.classes or ()
        }

    def artifact(self) -> Source:
        facts = replace(self.made.facts, max_side=self.reading.max_side, bands=self.reading.bands)
        return Source("the model", replace(self.made, facts=facts), shared=dict(self.arrays))

    def header(self, images: Header) -> Header:
        model = digest(*(self.arrays[name] for name in self._identifying))
        settings = {"model": model, "max_side": self.reading.max_side, "bands": self.reading.bands}
        made = replace(self.made, facts=self.made.facts | images.facts, skipped=images.skipped)
        made, settings = replace(made, classes=self._classes), settings | self._chosen
        return made.after("segment", settings, Kind.LABELS, Facts(model=model), shared_ids=True)

    @property
    def _classes(self) -> ClassList:
        """Those that it gives itself. After `relabel`, its header lists what they become."""
        own = tuple(LabelClass(id_, str(id_)) for id_ in self.arrays["ids"].tolist())
        return own if self.made.facts.relabel else self.made.classes or own

    @property
    def _identifying(self) -> list[str]:
        return sorted(self.arrays)

    @property
    def _chosen(self) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class ClassSegmenter(LearntSegmenter):
    predictor: Predictor
    # Against the teaching images, and the scale that follows. None finds them for each image.
    magnification: float | None = None
    scale: Scale | None = None

    @classmethod
    def opened(
        cls, made: Header, arrays: Mapping[str, np.ndarray], setup: Setup[float | None]
    ) -> "ClassSegmenter":
        facts, side = made.facts, setup.reading.get("max_side")
        if side or (side == 0 and setup.settings not in (None, 1)):
            raise SettingError("a learnt model sets its own working size; give --scale instead")
        if not facts.view or facts.max_side != 0:
            raise ValueError("it does not say how images are read")
        backbone = setup.run.backbone(str(facts.features), facts)
        ids = checked_array(arrays, "ids", np.int32, (None,))
        checked_array(arrays, "iou", np.float64, ids.shape)
        listed = {each.id for each in made.classes or ()}
        require(facts.relabel or set(ids) <= listed, "a class is not listed")
        predictor = Predictor.from_arrays(arrays, backbone, len(ids), facts.view.channels)
        given = 1.0 if side == 0 else setup.settings
        scale = predictor.scale.magnified(given) if given else None
        return cls(setup.reading_of(facts), made, arrays, predictor, given, scale)

    @property
    def scores(self) -> dict[str, float]:
        """On what was held out: the `calibration_error`, and for objects their scores."""
        return self.made.stages[0]["settings"].get("held_out", {})

    @property
    def by_window(self) -> bool:
        return True

    def stretches(self, length: int) -> list[Stretch]:
        scale, channels = self.scale or self.predictor.scale, len(self.predictor.model.task.gains)
        floats = max(scale.cell, scale.patch) ** 2 * (
            len(self.predictor.embedder.colours) + channels
        )
        return stretches(length, scale.cell, int((_WINDOW_FLOATS / floats) ** 0.5))

    def for_image(self, image: Image) -> "ClassSegmenter":
        if self.scale:
            return self
        field = field_of(image, self.reading)
        factor = self._measure(image.name, field, image.calibration)
        return replace(self, magnification=factor, scale=self.predictor.scale_of(field, factor))

    def label(self, image: Record) -> Record:
        return self._labelled(image, probabilities=False)

    def with_probabilities(self, image: Record) -> Record:
        return self._labelled(image, probabilities=True)

    def _labelled(self, image: Record, probabilities: bool) -> Record:
        bands, size, hidden = bands_of(image), image.geometry.size, image.arrays.get("transparent")
        model, ids, factor = self.predictor.model, self.arrays["ids"], self.magnification
        listed = [each.id for each in self._classes]
        arrays = {"probabilities": np.zeros((*size, len(listed)), "f4")} if probabilities else {}
        if hidden is not None and hidden.all():
            arrays["labels"] = np.full(size, VOID, np.int32)
            arrays |= {"objects": np.zeros(size, np.int32)} if self.made.facts.objects else {}
            return Record(image.key, Kind.LABELS, Geometry.plain(size), arrays)
        if self.scale:
            maps, embedded = self.predictor.predict(bands, self.scale)
        else:
            factor = self._measure(image.key, Field(size, bands.__getitem__), image.calibration)
            maps, embedded = self.predictor.predict_unscaled(bands, factor)
        arrays |= model.decode(maps, embedded)
        if probabilities:
            chances = model.predict_proba(embedded, maps, arrays["labels"])
            arrays["probabilities"][..., np.searchsorted(listed, ids)] = chances
        arrays["labels"] = np.append(ids, np.int32(VOID))[arrays["labels"]]
        notes = {"confidence": round(model.confidence(embedded, maps, hidden), 4)}
        notes |= {"scale": round(factor, 3)} if factor and factor != 1 else {}
        return Record(image.key, Kind.LABELS, Geometry.plain(size), arrays, notes)

    def _measure(self, name: str, field: Field, calibration: Calibration) -> float:
        embedder, scale, gauge = self.predictor.embedder, self.predictor.scale, self.predictor.gauge
        factor, how = gauge.measure(embedder, scale, field, metres_of(calibration))
        if factor < _COARSEST:
            raise DataError(
                f"{name}: its pixels are {1 / factor:.0f} times as wide as the taught ones, too "
                "coarse to show what was learnt; --scale 1 applies the model pixel for pixel"
            )
        other_size = not 0.5 < field.size[0] * field.size[1] / gauge.area < 2
        if scale.magnified(factor) != scale or (other_size and gauge.weights is not None):
            log.info("%s: %.3g times the taught magnification (%s); see --scale", name, factor, how)
        return factor

    @property
    def _chosen(self) -> dict[str, float]:
        return {"scale": self.magnification} if self.magnification else {}
