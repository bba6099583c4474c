"""Settings of the boundary tagger and its regions."""

from dataclasses import dataclass

from tmseg.core.errors import SettingError
from tmseg.core.settings.base import Settings, setting


@dataclass(frozen=True)
class MaxentSettings(Settings):
    """Training the maximum-entropy boundary tagger."""

    features: str = setting("local", "The evidence at each pixel.", of="slides local dinov2")
    without: str = setting("", "Feature groups to leave out, separated by commas.")
    sample_size: int = setting(600_000, "Training pixels over all images, at most.", 10, 5_000_000)
    regularization: float = setting(3e-4, "Strength of the Gaussian prior; 0 for none.", 0, 1e6)


@dataclass(frozen=True)
class PredictSettings(Settings):
    """What the tagger writes."""

    threshold: float | None = setting(
        None, "Tag a pixel as an edge from this probability on.", 0, 1
    )
    thin: bool = setting(False, "Suppress non-maxima, as other benchmark tools expect.")


@dataclass(frozen=True)
class CutSettings(Settings):
    """Where a hierarchy of regions is cut; with neither, it is kept whole."""

    threshold: float | None = setting(None, "Merge across boundaries up to this strength.", 0, 1)
    count: int | None = setting(None, "Cut into this many regions.", 1, 10**9)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and self.count is not None:
            raise SettingError("give --threshold or --count, not both")
