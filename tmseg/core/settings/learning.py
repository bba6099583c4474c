"""Settings of `learn`."""

from dataclasses import dataclass

from tmseg.core.settings.base import Settings, setting

MAX_LEARNT_CLASSES = 255


@dataclass(frozen=True)
class LearnSettings(Settings):
    """What `learn` does not choose by itself."""

    features: str = setting(
        "dinov2", "What describes the image; texture needs no download.", of="dinov2 texture"
    )
    tokens: int | None = setting(
        None,
        "Tokens in an image: more are slower and finer.  [default: cross-validated]",
        16,
        30_000,
    )
