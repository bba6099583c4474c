"""Settings of `segment`."""

from dataclasses import dataclass
from typing import Any

from tmseg.core.settings.base import Settings, setting

# Where `segment` departs from the stages' own defaults, which are the paper's.
SEGMENT_SAMPLER: dict[str, Any] = {
    "init": "adjacency",
    "iterations": 100,
    "samples": 10,
    "particles": 1,
}
# `segment`'s features, and where its topics of their tokens depart from the stages' defaults.
SEGMENT_FEATURES = "dinov2"
TOKEN_SAMPLER: dict[str, Any] = {"iterations": 0}
TOKEN_SAMPLE_SIZE = 24_000


@dataclass(frozen=True)
class PipelineSettings(Settings):
    """The steps of `segment --method topics`."""

    topics_of: str | None = setting(
        None,
        "What topics are made of.  [default: tokens with dinov2; otherwise words]",
        of="tokens words",
    )
    sampler: str = setting("slda", "The model of topics of words.", of="lda slda")
    mask: bool = setting(False, "Mask the topic labels; a [mask] table in --config turns it on.")
    refine: str | None = setting(
        None,
        "Vote topic labels inside contour regions, or move them onto the images' edges.  "
        "[default: images; regions without dinov2, or with --threshold or --count]",
        of="regions images none",
    )
