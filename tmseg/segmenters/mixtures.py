"""`segment --method gmm`: each image gets a mixture of its own, so the model is its settings."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from tmseg.core.commands.request import Request
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import Record, Source
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.io.images.sources import Images
from tmseg.io.masks.maps import open_maps
from tmseg.segmenters.base import ModelAndLabels, Segmenter, Setup
from tmseg.stages.mixtures import MixtureStep, superpixel_gmm

_STAGE = "superpixel-gmm"


class _Settings(NamedTuple):
    mixture: MixtureSettings
    superpixels: Path | None


@dataclass(frozen=True)
class MixtureSegmenter(Segmenter):
    """Labels each image by a Gaussian mixture that is fitted to that image alone."""

    step: MixtureStep

    options = frozenset({"features", "classes", "sample"})
    first_stage = _STAGE

    @classmethod
    def settings_of(cls, request: Request) -> _Settings:
        """From `segment`'s options, and the config's [superpixel-gmm]."""
        stage = request.stage(_STAGE, *cls.options)
        return _Settings(stage.settings(MixtureSettings), stage["regions"])

    @classmethod
    def fit(cls, images: Images, setup: Setup[_Settings]) -> ModelAndLabels:
        """The model, which is only settings. The labels use the config's superpixels, if any."""
        model = cls.from_artifact(images, setup)
        if (path := setup.settings.superpixels) is None:
            return ModelAndLabels(model, model.apply(images))
        regions = open_maps(path, (Kind.LABELS,), recursive=any("/" in k for k in images.keys))
        images, settings = images.read_with(model.reading), model.step.settings
        return ModelAndLabels(model, superpixel_gmm(images, settings, setup.run, regions))

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[_Settings]) -> "MixtureSegmenter":
        """The segmenter with `setup`'s settings. `saved` only says how images are read."""
        reading = setup.reading_of(saved.header.facts, full=True)
        return cls(reading, MixtureStep(setup.settings.mixture, setup.run.seed))

    def artifact(self) -> Source:
        """The settings as an artifact, with no arrays."""
        tables = {_STAGE: asdict(self.step.settings)}
        facts = HeaderFacts(self.reading.max_side, self.reading.bands, tables=tables)
        return Source("the model", Header(Kind.MIXTURES, facts=facts))

    def header(self, images: Header) -> Header:
        """The header of the labels."""
        return self.step.header(images)

    def label(self, image: Record) -> Record:
        """Fit a mixture to the image, and return its labels."""
        return self.step(image)
