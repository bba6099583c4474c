"""Settings of `measure`, and those that `render` shares with it."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from tmseg.core.columns import SIZES
from tmseg.core.errors import SettingError
from tmseg.core.settings.base import Settings, setting
from tmseg.core.sizes import parse_size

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


def _percentiles(given: Any) -> tuple[float, ...]:
    """From text like "16,50,84", or from numbers."""
    texts = given if isinstance(given, list | tuple) else str(given).split(",")
    if texts and all(re.fullmatch(_NUMBER, str(t).strip()) and float(t) <= 100 for t in texts):
        return tuple(sorted(set(map(float, texts))))
    raise SettingError(f"--percentiles takes numbers from 0 to 100, like 16,50,84; not {given}")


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
    min_area: float | str = setting(
        0,
        "Leave out regions under this area: pixels, or 20um2, or for bodies 50um3.",
        type=partial(parse_size, "--min-area", (2, 3)),
        metavar="SIZE",
    )
    min_size: float | str = setting(
        0,
        "Leave out regions under this equivalent diameter: pixels, or 5um.",
        type=partial(parse_size, "--min-size", (1,)),
        metavar="SIZE",
    )
    drop_edge: bool = setting(False, "Leave out regions that reach the image's edge.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pixel_size is not None:
            sides_and_unit(self.pixel_size)

    @property
    def filters(self) -> bool:
        """Whether any regions may be left out."""
        return bool(self.keep or self.min_area or self.min_size or self.drop_edge)


@dataclass(frozen=True)
class MeasureSettings(RegionSettings):
    """Measuring labels."""

    per: str = setting(
        "image",
        "A row for each class of an image; for each region, or body of a stack; for each section "
        "of a body; for each parent; for each track; or for each class of the whole set.",
        of="image region section parent track set",
    )
    size: str | None = setting(
        None,
        "The column whose distribution --per set and --plot give, such as minor_axis; or "
        "local_width, for the width all along the lines.",
        of=" ".join(SIZES),
        metavar="COLUMN",
        shown_default="equivalent_diameter, or for bodies sphere_diameter",
    )
    percentiles: tuple[float, ...] = setting(
        (10, 50, 90),
        "The percentiles of that size.",
        type=_percentiles,
        metavar="P,P,...",
        shown_default="10,50,90",
    )
    weight: str = setting("number", "What a region counts for in those.", of="number area volume")
    area_unit: str | None = setting(
        None,
        "The unit of areas.",
        of="nm2 um2 mm2 cm2 m2 ha km2",
        shown_default="the square of the unit of length",
    )
    local_background: float | str = setting(
        0,
        "Subtract from a region's intensities the mean of a ring this wide: pixels, or 2um.",
        type=partial(parse_size, "--local-background", (1,)),
        metavar="WIDTH",
        needs="images",
    )
    versus: str | None = setting(
        None,
        "Give each other group's difference from this one.",
        metavar="GROUP",
        needs="per=set groups",
    )
