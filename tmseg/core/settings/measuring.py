"""Settings of `measure`, and those that `render` shares with it."""

import re
from dataclasses import dataclass
from typing import Any

from tmseg.core.errors import SettingError
from tmseg.core.settings.base import Settings, setting

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PIXEL_SIZE = re.compile(rf"\s*({_NUMBER}(?:\s*[x\u00d7]\s*{_NUMBER}){{0,2}})\s*([^\W\d]*)\s*")


def sides_and_unit(pixel_size: Any) -> tuple[list[float], str]:
    """`0.5`, `2.5nm` or `0.2x0.2x1um` as its one to three numbers, and its unit or ''."""
    if match := _PIXEL_SIZE.fullmatch(str(pixel_size)):
        sides = [float(each) for each in re.findall(_NUMBER, match[1])]
        if all(1e-12 <= side <= 1e12 for side in sides):
            return sides, match[2]
    raise SettingError(
        "--pixel-size must be a size from 1e-12 to 1e12, such as 0.65, 2.5nm or "
        f"0.2x0.2x1um (width, height and the step in Z), not {pixel_size}"
    )


@dataclass(frozen=True)
class RegionSettings(Settings):
    """Which regions count, and how large a pixel is."""

    pixel_size: str | None = setting(
        None,
        "Side of a pixel, such as 0.65 or 2.5nm, or WIDTHxHEIGHTxDEPTH; 1 gives pixels.",
        metavar="SIZE",
        shown_default="as the files state it",
    )
    keep: tuple[str, ...] = setting(
        (), "Only regions of this class, by name or id.", many=True, metavar="CLASS"
    )
    min_area: int = setting(0, "Leave out regions of fewer pixels than this.", 0, 10**12)
    drop_edge: bool = setting(False, "Leave out regions that reach the image's edge.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pixel_size is not None:
            sides_and_unit(self.pixel_size)

    @property
    def filters(self) -> bool:
        return bool(self.keep or self.min_area or self.drop_edge)


@dataclass(frozen=True)
class MeasureSettings(RegionSettings):
    """Measuring labels."""

    per: str = setting(
        "image",
        "A row for each class of an image; for each region, or body of a stack; for each section "
        "of a body; or for each class of the whole set.",
        of="image region section set",
    )
    size: str | None = setting(
        None,
        "The measure whose distribution --per set and --plot give.",
        of="equivalent_diameter area feret_max feret_min length width sphere_diameter volume",
        shown_default="equivalent_diameter, or for bodies sphere_diameter",
    )
