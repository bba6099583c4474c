"""`segment --method topics`: its settings, and which of its two models they name."""

from dataclasses import dataclass, fields
from typing import Any

from tmseg.core.commands.request import Request
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.registry import MODELS, resolve
from tmseg.core.settings.segmenting import SEGMENT_FEATURES
from tmseg.core.settings.topics import (
    CodebookSettings,
    DescriptorSettings,
    InferSettings,
    LdaSettings,
    SpatialLdaSettings,
    TopicSettings,
)
from tmseg.segmenters.base import Segmenter
from tmseg.segmenters.topics_cleanup import CleanupSettings

_SAMPLERS = {"lda": LdaSettings, "slda": SpatialLdaSettings}
# The keys of a sampler's table that mean something only to a model of words.
_WORD_KEYS = {each.name for kind in _SAMPLERS.values() for each in fields(kind)}
_WORD_KEYS -= {"topics"}


@dataclass(frozen=True)
class TopicPipeline:
    """The settings of each step from images to clean topics, for a model of words or of tokens."""

    descriptors: DescriptorSettings
    clustering: CodebookSettings
    sampler: TopicSettings
    sampler_stage: str
    sampler_seed: int
    inference: InferSettings
    inference_seed: int
    cleanup: CleanupSettings

    @classmethod
    def of(
        cls, request: Request, of_tokens: bool, sampler: dict[str, Any], **clustering: Any
    ) -> "TopicPipeline":
        """From `segment`'s options and the config's tables.

        `sampler` and `clustering` hold the defaults in which the two models differ.
        """
        codebook = request.stage("codebook", "features", "patch", "words")
        name = f"fit-{request['sampler']}"
        fit, infer = request.stage(name, "topics", "iterations"), request.stage("infer")
        return cls(
            codebook.settings(DescriptorSettings, features=SEGMENT_FEATURES),
            codebook.settings(CodebookSettings, **clustering),
            fit.settings(_SAMPLERS[request["sampler"]], **sampler),
            name,
            fit.chosen.get("seed", codebook["seed"]) if of_tokens else fit["seed"],
            infer.settings(InferSettings),
            infer["seed"],
            CleanupSettings.of(request, of_tokens),
        )


@dataclass(frozen=True)
class TopicMethod(Segmenter):
    """The base of both topic segmenters: that of DINOv2's tokens, and that of visual words."""

    options = frozenset(
        {"features", "words", "patch", "topics", "topics_of", "iterations", "sampler"}
        | {"mask", "refine", "threshold", "count", "weights", "device"}
    )
    first_stage = "codebook"

    @classmethod
    def chosen_by(cls, request: Request) -> type[Segmenter]:
        """The model of tokens, unless other features or `--topics-of words` are asked for."""
        features = request.stage("codebook", "features").chosen.get("features", SEGMENT_FEATURES)
        has_tokens = features == SEGMENT_FEATURES
        if request["topics_of"] == "tokens" and not has_tokens:
            raise SettingError(f"--topics-of tokens needs --features {SEGMENT_FEATURES}")
        request.refuse_network(has_tokens or request.tables.get("maxent-predict"))
        if request["topics_of"] == "words" or not has_tokens:
            return resolve(MODELS[Kind.TOPICS])
        table = f"fit-{request['sampler']}"
        for key in sorted(_WORD_KEYS & request.tables.get(table, {}).keys()):
            raise SettingError(f"[{table}] {key} is for the Gibbs sampler; add --topics-of words")
        request.refuse(["sampler", "iterations"], "does not run on tokens; add --topics-of words")
        return resolve(MODELS[Kind.TOKEN_TOPICS])
