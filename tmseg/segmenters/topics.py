"""Topics of visual words: a codebook, a topic model, and the steps that clean its labels."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.core.commands.request import Request
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.records import Record, Source
from tmseg.core.settings.segmenting import SEGMENT_SAMPLER
from tmseg.features.backbones.token_descriptor import token_descriptors
from tmseg.io.images.sources import Images
from tmseg.segmenters.base import ModelAndLabels, Setup
from tmseg.segmenters.topics_cleanup import Cleanup
from tmseg.segmenters.topics_method import TopicMethod, TopicPipeline
from tmseg.stages import topics, words
from tmseg.stages.reading import with_common_range


def _fit_digest(setup: Setup[TopicPipeline]) -> str:
    """A digest of the settings and seeds that decide the fit."""
    steps = asdict(setup.settings)
    fit = {name: steps[name] for name in ("descriptors", "clustering", "sampler")}
    return json_digest(
        [fit | {"stage": steps["sampler_stage"]}, setup.run.seed, steps["sampler_seed"]]
    )


@dataclass(frozen=True)
class TopicSegmenter(TopicMethod):
    """Describes patches, turns them into visual words, infers their topics, and cleans those."""

    made: Header  # The saved model's header, which says how it was made.
    arrays: dict[str, np.ndarray]
    describing: words.Describing
    quantizing: words.Quantizing
    inferring: topics.Inferring
    cleanup: Cleanup

    @classmethod
    def settings_of(cls, request: Request) -> TopicPipeline:
        """The settings of each step, with the defaults for a model of words."""
        return TopicPipeline.of(request, False, SEGMENT_SAMPLER)

    @classmethod
    def fit_recipe(cls, images: Images, setup: Setup[TopicPipeline]) -> str:
        """The `recipe` that `fit` would give its model."""
        settings, run = setup.settings, setup.run
        cleanup = Cleanup.of(settings.cleanup, words.Describing.of(settings.descriptors, run), run)
        return cleanup.recipe(_fit_digest(setup), images.settings, settings.inference_seed)

    @classmethod
    def fit(cls, images: Images, setup: Setup[TopicPipeline]) -> ModelAndLabels:
        """Fit the codebook and the topic model. The images keep their topics from the fit."""
        settings, run = setup.settings, setup.run
        describing = words.Describing.of(settings.descriptors, run)
        cleanup = Cleanup.of(settings.cleanup, describing, run)
        images = with_common_range(images, run)
        described = run.stored(
            images.derive(
                describing.header(images.header), partial(_describe, describing, cleanup)
            ),
            "describe",
        )
        book = words.codebook(described, settings.clustering, run)
        quantized = words.quantize(described, book, run)
        fitted = topics.fit(quantized, settings.sampler, replace(run, seed=settings.sampler_seed))
        facts = replace(fitted.header.facts, tables=cleanup.tables(), recipe=_fit_digest(setup))
        saved = replace(fitted, header=replace(fitted.header, facts=facts))
        model = cls.from_artifact(saved, setup)
        images = images.read_with(model.reading)
        header = cleanup.header(fitted.header, images.header)
        header = replace(header, skipped=images.header.skipped)
        labels = fitted.derive(header, cleanup, images, *[described] * cleanup.shares_tokens)
        shared = fitted.shared if header.kind == Kind.TOPICS else {}
        origin: dict[str, Any] = {
            "stamp": images.stamp,
            "files": images.files,
            "skip_bad": images.skip_bad,
        }
        return ModelAndLabels(model, replace(labels, shared=shared, **origin), saved)

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[TopicPipeline]) -> "TopicSegmenter":
        """The segmenter for a saved topic model, which holds its codebook."""
        facts, settings = saved.header.facts, setup.settings
        describing = words.Describing.for_codebook(facts, setup.run)
        cleanup = Cleanup.of(settings.cleanup, describing, setup.run)
        return cls(
            setup.reading_of(facts, full=bool(cleanup.snapping)),
            saved.header,
            saved.shared,
            describing,
            words.Quantizing.of(saved),
            topics.Inferring.of(saved, settings.inference, settings.inference_seed),
            cleanup,
        )

    def artifact(self) -> Source:
        """The codebook and the topic model, with the cleaning steps stored as config tables."""
        facts = replace(self.made.facts, tables=self.cleanup.tables())
        facts = replace(facts, max_side=self.reading.max_side, bands=self.reading.bands)
        return Source("the model", replace(self.made, facts=facts, skipped={}), shared=self.arrays)

    @property
    def recipe(self) -> str:
        """A digest of the fit, and of all that changes how it is applied."""
        fit = self.made.facts.recipe or self.made.recipe()
        return self.cleanup.recipe(fit, self.reading, self.inferring.seed)

    def header(self, images: Header) -> Header:
        """The header of the labels, which lists every step."""
        quantized = self.quantizing.header(self.describing.header(images))
        return self.cleanup.header(self.inferring.header(quantized), images)

    def label(self, image: Record) -> Record:
        """The image's topics, cleaned."""
        described = _describe(self.describing, self.cleanup, image)
        return self.cleanup(self.inferring(self.quantizing(described)), image, described)


def _describe(describing: words.Describing, cleanup: Cleanup, image: Record) -> Record:
    """The image's descriptors. If the tagger reads the same tokens, its boundaries come too.

    The network then runs only once for both.
    """
    network = describing.descriptor.network
    if not (cleanup.shares_tokens and cleanup.boundary_step and network):
        return describing(image)
    tokens = network.tokens(image.arrays["image"], describing.descriptor.patch)
    described = describing.record(image, token_descriptors(tokens))
    return replace(described, arrays=described.arrays | cleanup.boundary_step(image, tokens).arrays)
