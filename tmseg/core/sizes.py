"""A length, an area or a volume that the user gives: in pixels, or with a unit."""

import re
from typing import TYPE_CHECKING, Any

from tmseg.core.errors import SettingError
from tmseg.core.units import METRES, unit_named

if TYPE_CHECKING:  # It would load NumPy for every `--help`.
    from tmseg.core.calibration import Calibration

# A number, and perhaps a unit with its power: 5, 2.5um, 20 um2, 20um^2.
_SIZE = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)\s*(?:([^\W\d²³]+)\^?([23²³])?)?")
_POWERS = {None: 1, "2": 2, "²": 2, "3": 3, "³": 3}


def parse_size(flag: str, powers: tuple[int, ...], value: Any) -> float | str:
    """A number of pixels, or else text in one spelling, such as `2.5um` or `20um2`.

    `powers` say what the option takes: 1 for a length, 2 for an area and 3 for a volume.
    """
    if match := _SIZE.fullmatch(str(value).strip()):
        number, unit, power = float(match[1]), unit_named(match[2] or "px"), _POWERS[match[3]]
        if unit == "px" and number < 1e15:
            return int(number) if number.is_integer() else number
        if unit in METRES and power in powers:
            return f"{match[1]}{unit}{power if power > 1 else ''}"
    examples = " or ".join(f"5um{power if power > 1 else ''}" for power in powers)
    raise SettingError(f"{flag} must be a number of pixels or a size like {examples}, not {value}")


def in_pixels(flag: str, size: float | str, scale: "Calibration", axes: int) -> float:
    """A result of `parse_size` in pixel widths (1 axis), in pixels (2) or in voxels (3)."""
    if not (isinstance(size, str) and (match := _SIZE.fullmatch(size))):
        return float(size)
    if _POWERS[match[3]] != axes:
        regions = "bodies, which have a volume" if axes == 3 else "flat, and have an area"
        raise SettingError(f"{flag} {size}: the objects here are {regions}, in {match[2]}{axes}")
    if not scale.spacing or scale.unit not in METRES or (axes == 3 and not scale.depth):
        example = "0.2x0.2x1um" if axes == 3 else "0.65um"
        raise SettingError(f"{flag} {size} needs the pixels' size, as in --pixel-size {example}")
    pixels = float(match[1])
    for side in (scale.spacing[1], scale.spacing[0], scale.depth or 1)[:axes]:
        pixels *= METRES[match[2]] / METRES[scale.unit] / side
    # Rounding keeps 0.3um at exactly 3 pixels of 0.1um.
    return round(pixels, 6)
