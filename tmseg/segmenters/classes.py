"""`segment --model` with a model that `learn` made."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.commands.request import Request
from tmseg.core.errors import DataError, SettingError
from tmseg.core.geometry import Geometry
from tmseg.core.header import ClassList, Header, HeaderFacts, Kind, LabelClass
from tmseg.core.raster import WindowSpan
from tmseg.core.records import VOID, Record, Source, digest
from tmseg.io.artifacts.archive import reading
from tmseg.io.artifacts.schema import checked_array, require
from tmseg.io.images.image import Image
from tmseg.segmenters.base import Segmenter, Setup
from tmseg.segmenters.image_content import is_among
from tmseg.segmenters.teaching_set import bands_of, metres_of, reader_of
from tmseg.supervised.embedding import window_spans
from tmseg.supervised.familiarity import Exposure
from tmseg.supervised.magnification import WindowReader
from tmseg.supervised.model import Model
from tmseg.supervised.scale import Scale
from tmseg.supervised.storage import from_stored

log = logging.getLogger(__name__)
# The floats in the bands and maps of one window: 180 MB, which several workers hold at once.
_WINDOW_FLOATS = 45_000_000
# At a lower magnification, a whole token of the taught size would be a pixel or two.
_COARSEST = 1 / 10
# The exposure of a stack or a large image is judged on squares of this side around these places.
_SAMPLE_SIDE, _SAMPLE_PLACES = 384, ((0.5, 0.5), (0.2, 0.2), (0.2, 0.8), (0.8, 0.2), (0.8, 0.8))
UNFAMILIAR = "are unlike all that was taught; check their labels, and teach one of them if need be"


@dataclass(frozen=True)
class LearntSegmenter(Segmenter):
    """What the models of all format versions share."""

    made: Header  # The stored model's.
    arrays: Mapping[str, np.ndarray]  # As they are stored.

    options = frozenset({"weights", "device", "scale", "probabilities", "least_sure"})

    @classmethod
    def settings_of(cls, request: Request) -> float | None:
        """The magnification that the user gave with `--scale`, if any."""
        return request["scale"]

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[float | None]) -> "LearntSegmenter":
        """The segmenter of a saved model. A damaged one is refused by its file's name."""
        with reading(saved.name):
            return cls.opened(saved.header, saved.shared, setup)

    @classmethod
    @abstractmethod
    def opened(
        cls, made: Header, arrays: Mapping[str, np.ndarray], setup: Setup[float | None]
    ) -> "LearntSegmenter":
        """The segmenter of a stored model. It raises KeyError or ValueError if that is damaged."""

    @property
    def ious(self) -> dict[str, float | None]:
        """Each class's IoU on what was held out, or None where that had too little of it."""
        known = dict(zip(self.arrays["ids"].tolist(), self.arrays["iou"].tolist()))
        return {
            each.name: known[each.id] if known.get(each.id, -1) >= 0 else None
            for each in self.made.classes or ()
        }

    def artifact(self) -> Source:
        """The model as `save` writes it."""
        facts = replace(self.made.facts, max_side=self.reading.max_side, bands=self.reading.bands)
        return Source("the model", replace(self.made, facts=facts), shared=dict(self.arrays))

    def header(self, images: Header) -> Header:
        """The header of the labels that it gives to these images."""
        model = digest(*(self.arrays[name] for name in self._identifying))
        settings = {"model": model, "max_side": self.reading.max_side, "bands": self.reading.bands}
        # The task and parts describe the model, and not its labels.
        facts = replace(self.made.facts, task=None, parts=None, corrections=None) | images.facts
        made = replace(self.made, facts=facts, skipped=images.skipped)
        made, settings = replace(made, classes=self._classes), settings | self._applied_with
        return made.after(
            "segment", settings, Kind.LABELS, HeaderFacts(model=model), shared_ids=True
        )

    @property
    def _classes(self) -> ClassList:
        """The classes of its own labels. After `relabel`, its header lists what those become."""
        own = tuple(LabelClass(id_, str(id_)) for id_ in self.arrays["ids"].tolist())
        return own if self.made.facts.relabel else self.made.classes or own

    @property
    def _identifying(self) -> list[str]:
        """The names of the arrays whose digest identifies the model."""
        return sorted(self.arrays)

    @property
    def _applied_with(self) -> dict[str, float]:
        """The user's options that change its labels, for their header."""
        return {}


@dataclass(frozen=True)
class ClassSegmenter(LearntSegmenter):
    """Adapts records to a `Model`: from an image's record to its bands, and from indices to ids."""

    model: Model
    # The magnification against the teaching images, and the scale that follows from it. If they
    # are None, both are found for each image.
    magnification: float | None = None
    scale: Scale | None = None
    exposure: Exposure | None = None  # If None, it is found for each image.

    @classmethod
    def opened(
        cls, made: Header, arrays: Mapping[str, np.ndarray], setup: Setup[float | None]
    ) -> "ClassSegmenter":
        """The segmenter of a stored model's header and arrays."""
        facts, side = made.facts, setup.reading.get("max_side")
        if side or (side == 0 and setup.settings not in (None, 1)):
            raise SettingError("a learnt model sets its own working size; give --scale instead")
        if not facts.view or facts.max_side != 0:
            raise ValueError("it does not say how images are read")
        embeds = "embedder" in (facts.parts or {})
        backbone = setup.run.backbone(str(facts.features), facts) if embeds else None
        ids = checked_array(arrays, "ids", np.int32, (None,))
        checked_array(arrays, "iou", np.float64, ids.shape)
        taught = arrays.get("taught", np.array([""]))
        require(taught.dtype.kind == "U" and taught.ndim == 1, "'taught' is not a list of digests")
        listed = {each.id for each in made.classes or ()}
        require(facts.relabel or set(ids) <= listed, "a class is not listed")
        model = from_stored(facts, arrays, backbone, facts.view.channels)
        given = 1.0 if side == 0 else setup.settings
        scale = model.scale.magnified(given) if given else None
        reading = replace(setup.reading_of(facts), unclipped=model.familiarity is not None)
        return cls(reading, made, arrays, model, given, scale)

    @property
    def scores(self) -> dict[str, float]:
        """The held-out scores: `calibration_error`, and for a model of objects theirs too."""
        return self.made.stages[0]["settings"].get("held_out", {})

    @property
    def by_window(self) -> bool:
        """True: the windows of an image get the labels that the whole would."""
        return True

    def window_spans(self, length: int) -> list[WindowSpan]:
        """Divide a side of so many pixels among windows of about `_WINDOW_FLOATS` each."""
        scale, view = self.scale or self.model.scale, self.made.facts.view
        assert view
        channels = view.channels + 1 + len(self.model.task.gains)
        floats = max(scale.cell, scale.patch) ** 2 * channels
        return window_spans(length, scale, int((_WINDOW_FLOATS / floats) ** 0.5))

    def for_image(self, image: Image) -> "ClassSegmenter":
        """The segmenter with the exposure, magnification and scale that suit this image."""
        stored = reader_of(image, self.reading)
        exposure = Exposure()
        if self.model.familiarity:
            squares = [stored.around(place, [_SAMPLE_SIDE] * 2) for place in _SAMPLE_PLACES]
            exposure = self._exposure_for(np.hstack(squares), may_level=False)
        if self.scale:
            return replace(self, exposure=exposure)
        reader = WindowReader(image.size, lambda window: exposure.apply(stored.read(window)))
        factor = self._magnification(image.name, reader, image.calibration)
        scale = self.model.scale_for(reader, factor)
        return replace(self, magnification=factor, scale=scale, exposure=exposure)

    def _exposure_for(self, bands: np.ndarray, may_level: bool) -> Exposure:
        assert self.model.familiarity and self.made.facts.view
        working, apart = (self.scale or self.model.scale).shrunk(bands), self.made.facts.view.ranges
        return self.model.familiarity.exposure_for(working, bool(apart), may_level)

    def has_learnt_from(self, image: Image) -> bool:
        """Whether the image or plane is one that taught it. Models before format 4 cannot tell."""
        digests = self.arrays["taught"].tolist() if "taught" in self.arrays else []
        return is_among(image.uncut(), digests)

    def label(self, image: Record) -> Record:
        """The class ids of an image, and its objects if the model finds those."""
        return self._labelled(image, probabilities=False)

    def with_probabilities(self, image: Record) -> Record:
        """As `label`, with the (H, W, classes) `probabilities`."""
        return self._labelled(image, probabilities=True)

    def _labelled(self, image: Record, probabilities: bool) -> Record:
        bands, size, hidden = bands_of(image), image.geometry.size, image.arrays.get("transparent")
        model, ids, factor = self.model, self.arrays["ids"], self.magnification
        listed = [each.id for each in self._classes]
        arrays = {"probabilities": np.zeros((*size, len(listed)), "f4")} if probabilities else {}
        if hidden is not None and hidden.all():
            arrays["labels"] = np.full(size, VOID, np.int32)
            arrays |= {"objects": np.zeros(size, np.int32)} if self.made.facts.objects else {}
            return Record(image.key, Kind.LABELS, Geometry.plain(size), arrays)
        if model.familiarity:
            bands = (self.exposure or self._exposure_for(bands, may_level=True)).apply(bands)
            if hidden is not None:
                bands[hidden] = 1  # White, as transparent pixels were in teaching.
        if self.scale:
            prediction = model.predict(bands, self.scale)
        else:
            factor = self._magnification(
                image.key, WindowReader(size, bands.__getitem__), image.calibration
            )
            prediction = model.look(bands, factor)
        arrays |= model.task.decode(*prediction)
        if probabilities:
            chances = model.predict_proba(prediction, arrays["labels"])
            arrays["probabilities"][..., np.searchsorted(listed, ids)] = chances
        arrays["labels"] = np.append(ids, np.int32(VOID))[arrays["labels"]]
        notes: dict[str, Any] = {"confidence": round(model.confidence(prediction, hidden), 4)}
        notes |= {"scale": round(factor, 3)} if factor and factor != 1 else {}
        if model.familiarity and model.familiarity.is_unfamiliar(prediction.embedded.bands):
            notes["doubt"] = UNFAMILIAR
        return Record(image.key, Kind.LABELS, Geometry.plain(size), arrays, notes)

    def _magnification(self, name: str, reader: WindowReader, calibration: Calibration) -> float:
        """Measure an image's magnification, log it if it matters, and refuse one far too low."""
        model = self.model
        factor, how = model.magnification_of(reader, metres_of(calibration))
        if factor < _COARSEST:
            raise DataError(
                f"{name}: its pixels are {1 / factor:.0f} times as wide as the taught ones, too "
                "coarse to show what was learnt; --scale 1 applies the model pixel for pixel"
            )
        other_size = not 0.5 < reader.size[0] * reader.size[1] / model.taught_size.area < 2
        if model.scale.magnified(factor) != model.scale or (other_size and model.regressor):
            log.info("%s: %.3g times the taught magnification (%s); see --scale", name, factor, how)
        return factor

    @property
    def _applied_with(self) -> dict[str, float]:
        return {"scale": self.magnification} if self.magnification else {}
