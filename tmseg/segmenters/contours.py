"""`segment --method contours`: a tagger's boundaries, closed into regions."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from tmseg.core.errors import SettingError
from tmseg.core.header import Facts, Header
from tmseg.core.records import Record, Source
from tmseg.core.settings.boundaries import CutSettings, PredictSettings
from tmseg.io.images.sources import Images
from tmseg.segmenters.base import Fitted, Segmenter, planned_reading
from tmseg.segmenters.plan import Plan
from tmseg.stages.contours import Cutting, Predicting, open_tagger
from tmseg.stages.enlarging import at_full_size
from tmseg.stages.shipped import SHIPPED_MODELS

_STAGE = "maxent-predict"
DEFAULT_TAGGER = "dinov2"
# Where regions are cut: by the first of these among the tagger's groups, or else as for 'local'.
THRESHOLDS = {"head": 0.22, "dinov2": 0.2, "local": 0.16}


def threshold_of(tagger: Facts) -> float:
    return next(
        THRESHOLDS[name] for name in THRESHOLDS if name in (*(tagger.groups or ()), "local")
    )


@dataclass(frozen=True)
class ContourSegmenter(Segmenter):
    predicting: Predicting
    cutting: Cutting
    arrays: dict[str, np.ndarray]

    options = frozenset({"features", "threshold", "count", "weights", "device"})
    first_stage = _STAGE

    @classmethod
    def fit(cls, images: Images, plan: Plan) -> Fitted:
        features = plan.options.get("features")
        if features not in (None, *SHIPPED_MODELS):
            raise SettingError("--method contours takes --features local or dinov2")
        name = features or plan.tables.get(_STAGE, {}).get("model", DEFAULT_TAGGER)
        model = cls.from_artifact(open_tagger(name), plan)
        return Fitted(model, model.apply(images))

    @classmethod
    def from_artifact(cls, saved: Source, plan: Plan) -> "ContourSegmenter":
        facts = saved.header.facts
        plan = plan.over(facts.tables)
        plan.check_table(_STAGE, PredictSettings)
        plan.check_table("regions", CutSettings)
        predicting = Predicting.of(saved, plan.settings(PredictSettings, _STAGE), plan.run(_STAGE))
        cut = plan.cut(threshold_of(facts))
        # A tagger suits any size of image, so the size of its training images is not kept.
        reading = planned_reading(plan, _STAGE, replace(facts, max_side=None), full=True)
        return cls(reading, predicting, Cutting(cut, predicting.thin), saved.shared)

    def artifact(self) -> Source:
        tables = {
            _STAGE: asdict(self.predicting.settings) | {"max_side": self.reading.max_side},
            "regions": asdict(self.cutting.settings),
        }
        header = self.predicting.model
        facts = replace(header.facts, bands=self.reading.bands, tables=tables)
        return Source("the model", replace(header, facts=facts), shared=self.arrays)

    def header(self, images: Header) -> Header:
        return self.cutting.header(self.predicting.header(images))

    def label(self, image: Record) -> Record:
        return at_full_size(self.cutting(self.predicting(image)), image)
