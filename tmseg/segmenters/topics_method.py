"""`segment --method topics`: which of its two models a plan asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tmseg.core.header import Kind
from tmseg.core.registry import MODELS, resolve
from tmseg.core.settings.segmenting import SEGMENT_FEATURES, PipelineSettings
from tmseg.core.settings.topics import (
    CodebookSettings,
    DescriptorSettings,
    LdaSettings,
    SpatialLdaSettings,
    TopicSettings,
)
from tmseg.io.images.sources import Images
from tmseg.segmenters.base import Fitted, Segmenter
from tmseg.segmenters.plan import Plan

# The keys of a sampler's table that mean something only to a model of words.
_WORD_KEYS = {each.name for kind in (LdaSettings, SpatialLdaSettings) for each in fields(kind)}
_WORD_KEYS -= {"topics", "iterations", "alpha", "sigma"}


@dataclass(frozen=True)
class TopicMethod(Segmenter):
    """Topics of DINOv2's tokens, or of words if the features or the config call for those."""

    options = frozenset(
        {"features", "words", "patch", "topics", "iterations", "sampler"}
        | {"mask", "refine", "threshold", "count", "weights", "device"}
    )
    first_stage = "codebook"

    @classmethod
    def fit(cls, images: Images, plan: Plan) -> Fitted:
        return _chosen(plan).fit(images, plan)

    @classmethod
    def fit_recipe(cls, images: Images, plan: Plan) -> str | None:
        return _chosen(plan).fit_recipe(images, plan)


def descriptor_settings(plan: Plan) -> DescriptorSettings:
    names = "features", "patch"
    return plan.settings(DescriptorSettings, "codebook", *names, features=SEGMENT_FEATURES)


def sampler_stage(plan: Plan) -> tuple[str, type[TopicSettings]]:
    """The config table of the topic model, and the class of its settings."""
    sampler = plan.settings(PipelineSettings, "", "sampler").sampler
    return f"fit-{sampler}", SpatialLdaSettings if sampler == "slda" else LdaSettings


@dataclass(frozen=True)
class FitSettings:
    """What either model is fitted with. It is all checked before the first image is read."""

    descriptors: DescriptorSettings
    clustering: CodebookSettings
    sampler: TopicSettings


def fit_settings(
    plan: Plan, sampler: Mapping[str, Any], **clustering: Any
) -> tuple[DescriptorSettings, CodebookSettings, TopicSettings]:
    """The fields of `FitSettings`, over a model's own defaults."""
    stage, kind = sampler_stage(plan)
    plan.check_table("codebook", DescriptorSettings, CodebookSettings)
    plan.check_table(stage, kind)
    return (
        descriptor_settings(plan),
        plan.settings(CodebookSettings, "codebook", "words", **clustering),
        plan.settings(kind, stage, "topics", "iterations", **sampler),
    )


def _chosen(plan: Plan) -> type[Segmenter]:
    of_words = _WORD_KEYS & plan.tables.get(sampler_stage(plan)[0], {}).keys()
    of_tokens = descriptor_settings(plan).features == SEGMENT_FEATURES and not of_words
    return resolve(MODELS[Kind.TOKEN_TOPICS if of_tokens else Kind.TOPICS])
