"""Settings of `evaluate`."""

from dataclasses import dataclass

from tmseg.core.errors import SettingError
from tmseg.core.settings.base import Settings, setting


@dataclass(frozen=True)
class ScoreSettings(Settings):
    """How labels meet classes, and the rules of the Berkeley benchmark."""

    match: str | None = setting(
        None,
        "How labels meet classes.  [default: none; one-to-one for unnamed topics]",
        of="none one-to-one many-to-one",
    )
    objects: bool = setting(False, "Score objects: other tools' masks number them.")
    thresholds: int = setting(99, "Evenly spaced thresholds between 0 and 1.", 1, 9999)
    tolerance: float = setting(0.0075, "Match distance, as a share of the diagonal.", 0, 0.1)
    nms: bool = setting(False, "Suppress non-maxima first, as edge detection papers do.")
    nms_radius: int = setting(1, "Reach of --nms, in pixels; 4 for NYUD.", 1, 50)
    boundary_scores: str = setting(
        "auto", "Whether to match boundaries; 'auto' does not for named classes.", of="auto yes no"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nms_radius != ScoreSettings.nms_radius and not self.nms:
            raise SettingError("--nms-radius needs --nms")
