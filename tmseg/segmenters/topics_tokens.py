"""The default of `segment`: topics of DINOv2's tokens, with borders on the image's own edges."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.core.commands.request import Request
from tmseg.core.errors import DataError
from tmseg.core.header import Header, HeaderFacts, Kind, json_digest
from tmseg.core.random_streams import stream_seed
from tmseg.core.records import Record, Source, digest
from tmseg.core.settings.segmenting import TOKEN_SAMPLE_SIZE, TOKEN_SAMPLER
from tmseg.core.settings.topics import TopicSettings
from tmseg.features.backbones.content import COLOURS, position_directions
from tmseg.features.backbones.token_descriptor import LastLayer
from tmseg.io.artifacts.schema import topic_settings
from tmseg.io.images.sources import Images
from tmseg.segmenters.base import ModelAndLabels, Setup
from tmseg.segmenters.topics_cleanup import Cleanup
from tmseg.segmenters.topics_content import ContentStep, sample_content
from tmseg.segmenters.topics_method import TopicMethod, TopicPipeline
from tmseg.stages.enlarging import at_full_size
from tmseg.stages.reading import with_fitted_view
from tmseg.stages.words import Describing
from tmseg.topics.tokens.fitting import fit_token_topics
from tmseg.topics.tokens.model import TokenTopics
from tmseg.topics.tokens.space import TokenSpace
from tmseg.topics.tokens.version2 import swept

# A fit sees this many images at most, which bounds its temporary file. The rest are only labelled.
FITTED_IMAGES = 300


def _steps(setup: Setup[TopicPipeline]) -> tuple[Describing, Cleanup]:
    describing = Describing.of(setup.settings.descriptors, setup.run)
    return describing, Cleanup.of(setup.settings.cleanup, describing, setup.run, of_tokens=True)


def _fit_digest(settings: TopicPipeline, weights: str | None) -> str:
    """A digest of the settings, the seed and the network's weights, which decide the fit."""
    steps = asdict(settings)
    fit = {name: steps[name] for name in ("descriptors", "clustering", "sampler")}
    return json_digest([fit | {"seed": settings.sampler_seed}, weights])


@dataclass(frozen=True)
class TokenTopicSegmenter(TopicMethod):
    """Gives each of DINOv2's tokens a topic, and brings the labels to the image's full size."""

    made: Header  # The saved model's header, which says how it was made.
    describing: ContentStep
    topics: TokenTopics
    sampler: TopicSettings
    cleanup: Cleanup

    @classmethod
    def settings_of(cls, request: Request) -> TopicPipeline:
        """The settings of each step, with the defaults for a model of tokens."""
        return TopicPipeline.of(request, True, TOKEN_SAMPLER, sample_size=TOKEN_SAMPLE_SIZE)

    @classmethod
    def fit_recipe(cls, images: Images, setup: Setup[TopicPipeline]) -> str:
        """The `recipe` that `fit` would give its model."""
        settings = setup.settings
        describing, cleanup = _steps(setup)
        fit = _fit_digest(settings, describing.descriptor.facts().weights)
        return cleanup.recipe(fit, images.settings, settings.sampler.iterations)

    @classmethod
    def fit(cls, images: Images, setup: Setup[TopicPipeline]) -> ModelAndLabels:
        """Fit topics to at most `FITTED_IMAGES` of the images, and label them all."""
        images, described, step = describe_for_fit(images, setup)
        model = cls.fit_described(described, step, setup)
        # The saved model also holds the fit's labels, which `relabel --truth` can name it by.
        alone, cells = model.artifact(), partial(model._cell_labels, kind=Kind.TOKEN_TOPICS)
        saved = replace(described.derive(alone.header, cells), shared=alone.shared)
        return ModelAndLabels(model, model.apply_reusing(images, described), saved)

    @classmethod
    def fit_described(
        cls, described: Source, step: ContentStep, setup: Setup[TopicPipeline]
    ) -> "TokenTopicSegmenter":
        """Fit topics to the descriptors that `describe_for_fit` stored."""
        settings = setup.settings
        clustering, seed = settings.clustering, settings.sampler_seed
        sample = sample_content(described, max(clustering.sample_size, clustering.words or 0), seed)
        try:
            count = None if settings.sampler.topics == "auto" else int(settings.sampler.topics)
            topics = fit_token_topics(*sample, count, clustering.words, seed, setup.run.workers)
        except DataError as error:
            raise DataError(f"{described.name}: {error.message}") from error
        made = _fit_header(
            described.header, settings, topics, _fit_digest(settings, step.network.digest())
        )
        return cls.from_artifact(Source("the model", made, shared=_arrays(step, topics)), setup)

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[TopicPipeline]) -> "TokenTopicSegmenter":
        """The segmenter for saved topics of tokens, of any format version."""
        facts, arrays = saved.header.facts, saved.shared
        describing = Describing.for_codebook(facts, setup.run)
        cleanup = Cleanup.of(setup.settings.cleanup, describing, setup.run, of_tokens=True)
        step = _content_step(describing, facts.patch, cleanup, arrays["positions"])
        if step.positions.shape[1] != step.network.width():
            raise DataError(f"{saved.name}: damaged artifact: it does not fit its network")
        step = replace(step, version2=facts.dimensions == 2 * step.network.width() + COLOURS)
        return cls(
            setup.reading_of(facts, full=bool(cleanup.snapping or cleanup.cutting)),
            saved.header,
            step,
            TokenTopics(TokenSpace(arrays["projection"], arrays["offset"]), arrays["emissions"]),
            topic_settings(facts.topic_model or {}),
            cleanup,
        )

    def artifact(self) -> Source:
        """The topics, with the cleaning steps stored as config tables."""
        own = HeaderFacts(tables=self.cleanup.tables(), topic_model=asdict(self.sampler))
        facts = replace(self.made.facts, max_side=self.reading.max_side, bands=self.reading.bands)
        header = replace(self.made, facts=facts | own, skipped={})
        return Source("the model", header, shared=_arrays(self.describing, self.topics))

    @property
    def recipe(self) -> str:
        """A digest of the fit, and of all that changes how it is applied."""
        fit = self.made.facts.recipe or self.made.recipe()
        return self.cleanup.recipe(fit, self.reading, self.sampler.iterations)

    def header(self, images: Header) -> Header:
        """The header of the labels."""
        made = self.made.facts
        settings = images.facts.to_json() | {"iterations": self.sampler.iterations}
        facts = HeaderFacts(features=made.features, weights=made.weights, model=made.model)
        labels = replace(images, stages=self.made.stages[:1]).after(
            "infer", settings, Kind.LABELS, facts, shared_ids=True
        )
        return self.cleanup.header(labels, images)

    def label(self, image: Record, described: Record | None = None) -> Record:
        """The image's topics. Pass its descriptors as `described` if they are known already."""
        described = described or self.describing(image)
        record = self._cell_labels(described.made_from(image))
        record = self.cleanup(record, image, described)
        return at_full_size(record, image) if self.cleanup.cutting else record

    def _cell_labels(self, described: Record, kind: Kind = Kind.LABELS) -> Record:
        """The likeliest topic of each token, and the probabilities of all the topics."""
        geometry, patch = described.geometry, self.describing.patch or LastLayer.default_patch
        cells = described.arrays["descriptors"]
        shares = self.topics.probabilities(cells)
        if self.describing.version2:
            shares = swept(shares, cells, self.sampler, patch)
        if described.notes.get("flat"):
            # An image of one colour gets one topic, though its tokens still differ by position.
            shares[:] = shares.mean(axis=(0, 1))
        labels = shares.argmax(axis=-1).astype(np.int32)
        arrays = {"labels": labels, "probabilities": shares.astype(np.float16)}
        return Record(described.key, kind, geometry, arrays)

    def apply_reusing(self, images: Images, described: Source) -> Source:
        """As `apply`, but the network does not see the images of the fit again."""
        images, stored = images.read_with(self.reading), set(described.keys)

        def read(key: str) -> tuple[Any, Record | None]:
            return images.read(key), described.load(key) if key in stored else None

        decode = partial(_labelled, self, images.decode)
        return replace(self.apply(images), read=read, decode=decode)


def describe_for_fit(
    images: Images, setup: Setup[TopicPipeline]
) -> tuple[Images, Source, ContentStep]:
    """Describe the images that the fit will see, into a temporary file.

    Returns all the images, set to be read as the model will read them; the stored descriptors; and
    the step that made those.
    """
    settings, run = setup.settings, setup.run
    describing, cleanup = _steps(setup)
    step = _content_step(describing, settings.descriptors.patch, cleanup)
    # A tagger that shares the pass needs every token.
    step = replace(step, network=replace(step.network, thinned=not step.boundary_step))
    images = with_fitted_view(images, run)
    some = replace(images, keys=_fitted_keys(images.keys))
    return images, run.stored(some.derive(step.header(images.header), step), "describe"), step


def _labelled(
    model: TokenTopicSegmenter, decode: Callable[[Any], Record], inputs: tuple[Any, Record | None]
) -> Record:
    image = decode(inputs[0])
    return model.label(image, inputs[1]).made_from(image)


def _content_step(
    describing: Describing, patch: int | None, cleanup: Cleanup, positions: np.ndarray | None = None
) -> ContentStep:
    network = describing.descriptor.network
    assert network
    positions = position_directions(network) if positions is None else positions
    return ContentStep(
        network, positions, patch, cleanup.boundary_step if cleanup.shares_tokens else None
    )


def _fitted_keys(keys: list[str]) -> list[str]:
    """The images to fit on, chosen by a hash of their keys: adding a few changes it little."""
    chosen = set(sorted(keys, key=partial(stream_seed, 0, "fitted"))[:FITTED_IMAGES])
    return [key for key in keys if key in chosen]


def _arrays(step: ContentStep, topics: TokenTopics) -> dict[str, np.ndarray]:
    return {"positions": step.positions, **vars(topics.space), "emissions": topics.weights}


def _fit_header(
    described: Header, settings: TopicPipeline, topics: TokenTopics, recipe: str
) -> Header:
    sampler = replace(settings.sampler, topics=topics.weights.shape[1])
    described = replace(described, facts=replace(described.facts, patch=settings.descriptors.patch))
    resolved = described.facts.to_json() | asdict(settings.clustering)
    resolved |= {"topics": sampler.topics, "auto_topics": settings.sampler.topics == "auto"}
    facts = HeaderFacts(
        topic_model=asdict(sampler),
        model=digest(topics.space.projection, topics.weights),
        recipe=recipe,
    )
    return replace(described, stages=[]).after(
        "fit-tokens", resolved | {"seed": settings.sampler_seed}, Kind.TOKEN_TOPICS, facts, True
    )
