"""`segment --method contours`: a tagger's boundaries, closed into regions."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from tmseg.core.commands.request import Request
from tmseg.core.errors import SettingError
from tmseg.core.header import Header, HeaderFacts
from tmseg.core.records import Record, Source
from tmseg.core.settings.boundaries import CutSettings, PredictSettings
from tmseg.io.images.sources import Images
from tmseg.segmenters.base import ModelAndLabels, Segmenter, Setup
from tmseg.stages.contours import BoundaryStep, Cutting, open_tagger
from tmseg.stages.enlarging import at_full_size
from tmseg.stages.shipped import SHIPPED_MODELS

_STAGE = "maxent-predict"
DEFAULT_TAGGER = "dinov2"
# The default threshold of a cut, by the tagger's feature groups. The first that it has decides.
THRESHOLDS = {"head": 0.22, "dinov2": 0.2, "local": 0.16}


def threshold_of(tagger: HeaderFacts) -> float:
    """The boundary strength at which this tagger's regions are cut by default."""
    return next(
        THRESHOLDS[name] for name in THRESHOLDS if name in (*(tagger.groups or ()), "local")
    )


@dataclass(frozen=True)
class TaggerSettings:
    """Which tagger finds boundaries, and where they are cut. None means the default."""

    model: str | None
    boundary_step: PredictSettings
    cut: CutSettings | None

    @classmethod
    def of(cls, request: Request) -> "TaggerSettings":
        """From `segment`'s options, and the config's [maxent-predict] and [regions]."""
        stage = request.stage(_STAGE)
        cut = request.stage("regions", "threshold", "count").settings(CutSettings)
        model = stage.chosen.get("model")
        return cls(model, stage.settings(PredictSettings), None if cut == CutSettings() else cut)


@dataclass(frozen=True)
class ContourSegmenter(Segmenter):
    """Finds boundaries with a trained tagger, and cuts them into closed regions."""

    boundary_step: BoundaryStep
    cutting: Cutting
    arrays: dict[str, np.ndarray]

    options = frozenset({"features", "threshold", "count", "weights", "device"})
    first_stage = _STAGE

    @classmethod
    def settings_of(cls, request: Request) -> TaggerSettings:
        """The tagger and the cut. Here `--features` names a shipped tagger."""
        if request["features"] not in (None, *SHIPPED_MODELS) and request["model"] is None:
            raise SettingError("--method contours takes --features local or dinov2")
        settings = TaggerSettings.of(request)
        request.refuse_network(request["features"] != "local")
        return replace(settings, model=request["features"] or settings.model)

    @classmethod
    def fit(cls, images: Images, setup: Setup[TaggerSettings]) -> ModelAndLabels:
        """Open the tagger. Nothing is learnt from the images."""
        saved = open_tagger(setup.settings.model or DEFAULT_TAGGER)
        model = cls.from_artifact(saved, setup)
        return ModelAndLabels(model, model.apply(images))

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[TaggerSettings]) -> "ContourSegmenter":
        """The segmenter for a saved tagger."""
        facts = saved.header.facts
        boundary_step = BoundaryStep.of(saved, setup.settings.boundary_step, setup.run)
        cutting = Cutting(
            setup.settings.cut or CutSettings(threshold_of(facts)), boundary_step.thin
        )
        # A tagger suits any size of image, so the size of its training images is not kept.
        reading = setup.reading_of(replace(facts, max_side=None), full=True)
        return cls(reading, boundary_step, cutting, saved.shared)

    def artifact(self) -> Source:
        """The tagger, with this segmenter's settings stored as config tables."""
        tables = {
            _STAGE: asdict(self.boundary_step.settings) | {"max_side": self.reading.max_side},
            "regions": asdict(self.cutting.settings),
        }
        header = self.boundary_step.model
        facts = replace(header.facts, bands=self.reading.bands, tables=tables)
        return Source("the model", replace(header, facts=facts), shared=self.arrays)

    def header(self, images: Header) -> Header:
        """The header of the regions."""
        return self.cutting.header(self.boundary_step.header(images))

    def label(self, image: Record) -> Record:
        """The image's regions, at its full size."""
        return at_full_size(self.cutting(self.boundary_step(image)), image)
