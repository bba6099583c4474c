"""`segment --method gmm`: each image gets a mixture of its own, so the model is its settings."""

from dataclasses import asdict, dataclass
from pathlib import Path

from tmseg.core.header import Facts, Header, Kind
from tmseg.core.records import Record, Source
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.io.images.sources import Images
from tmseg.io.masks.maps import open_maps
from tmseg.segmenters.base import Fitted, Segmenter, planned_reading
from tmseg.segmenters.plan import Plan
from tmseg.stages.mixtures import Mixing, superpixel_gmm

_STAGE = "superpixel-gmm"


@dataclass(frozen=True)
class MixtureSegmenter(Segmenter):
    mixing: Mixing

    options = frozenset({"features", "classes", "sample"})
    first_stage = _STAGE

    @classmethod
    def _planned(cls, plan: Plan, facts: Facts) -> "MixtureSegmenter":
        plan.check_table(_STAGE, MixtureSettings)
        settings = plan.settings(MixtureSettings, _STAGE, *cls.options)
        return cls(
            planned_reading(plan, _STAGE, facts, full=True), Mixing(settings, plan.run(_STAGE).seed)
        )

    @classmethod
    def fit(cls, images: Images, plan: Plan) -> Fitted:
        model = cls._planned(plan, Facts())
        if (path := plan.tables.get(_STAGE, {}).get("regions")) is None:
            return Fitted(model, model.apply(images))
        regions = open_maps(
            Path(path), (Kind.LABELS,), recursive=any("/" in k for k in images.keys)
        )
        images, settings = images.read_with(model.reading), model.mixing.settings
        return Fitted(model, superpixel_gmm(images, settings, plan.run(_STAGE), regions))

    @classmethod
    def from_artifact(cls, saved: Source, plan: Plan) -> "MixtureSegmenter":
        return cls._planned(plan.over(saved.header.facts.tables), saved.header.facts)

    def artifact(self) -> Source:
        tables = {_STAGE: asdict(self.mixing.settings)}
        facts = Facts(self.reading.max_side, self.reading.bands, tables=tables)
        return Source("the model", Header(Kind.MIXTURES, facts=facts))

    def header(self, images: Header) -> Header:
        return self.mixing.header(images)

    def label(self, image: Record) -> Record:
        return self.mixing(image)
