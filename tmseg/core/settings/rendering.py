"""Settings of `render`."""

from dataclasses import dataclass

from tmseg.core.settings.base import setting
from tmseg.core.settings.measuring import RegionSettings


@dataclass(frozen=True)
class RenderSettings(RegionSettings):
    """How labels are drawn, and what a contact sheet or a report shows."""

    outline: bool | None = setting(
        None, "Outline the regions, and do not fill them.", type=bool, shown_default="for objects"
    )
    opacity: float | None = setting(
        None, "Of the fill.", 0, 1, needs="images", shown_default="0.6, or 0 within outlines"
    )
    numbers: bool = setting(False, "Write each region's number, as measure --per region has it.")
    limit: int = setting(200, "Images on a sheet or in a report, at most.", 1, 1000)
    columns: int | None = setting(
        None, "Images across a sheet.", 1, 50, shown_default="a square sheet"
    )
    order: str | None = setting(
        None,
        "Which images come first.",
        of="name worst confidence",
        shown_default="in a report, the worst or the least sure",
    )
