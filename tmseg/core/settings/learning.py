"""Settings of `learn`."""

from dataclasses import dataclass

from tmseg.core.registry import BACKBONES
from tmseg.core.settings.base import Settings, setting

MAX_LEARNT_CLASSES = 255


@dataclass(frozen=True)
class LearnSettings(Settings):
    """What `learn` does not choose by itself."""

    features: str = setting(
        "dinov2", "What describes the image; texture needs no download.", of=" ".join(BACKBONES)
    )
    tokens: int | None = setting(
        None,
        "Tokens in an image of classes: more are slower and finer.  [default: 1200 or more]",
        16,
        30_000,
    )
    steps: int | None = setting(
        None,
        "Steps of training: more are slower and finer.  [default: up to 200; 150 for objects]",
        1,
        100_000,
    )
    objects: bool = setting(False, "Learn to tell objects apart, from masks that number them.")
