"""Settings of `measure`."""

from dataclasses import dataclass

from tmseg.core.settings.base import Settings, setting


@dataclass(frozen=True)
class MeasureSettings(Settings):
    """Measuring labels."""

    per: str = setting(
        "image", "A row for each class of an image, or for each region.", of="image region"
    )
    pixel_size: float | None = setting(
        None, "Side of a pixel, in the unit that lengths are to have.", 1e-12, 1e12
    )
