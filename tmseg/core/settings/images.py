"""How images are read."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from tmseg.core.errors import SettingError

MAX_SIDE = 512
MAX_PIXELS = 200_000_000


class ValueRange(NamedTuple):
    """The samples that count as black and white, in files whose full scale is `scale`."""

    low: float
    high: float
    scale: float


@dataclass(frozen=True)
class ImageSettings:
    """How an image becomes a working copy.

    Without a `value_range`, each deep image is stretched by itself. `full` also keeps an 8-bit
    copy at full size, where the working copy is smaller.
    """

    max_side: int = MAX_SIDE
    bands: tuple[int, ...] | None = None
    value_range: ValueRange | None = None
    full: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.max_side, Integral) and self.max_side >= 0):
            raise SettingError(f"--max-side must be 0 or more pixels, not {self.max_side!r}")
        object.__setattr__(self, "max_side", int(self.max_side))
        if self.bands is not None:
            object.__setattr__(self, "bands", parse_bands(self.bands))


def parse_bands(bands: Any) -> tuple[int, ...]:
    """From text like "3,2,1", a number, or several."""
    if isinstance(bands, str):
        bands = bands.split(",")
    texts = [str(band).strip() for band in (bands if hasattr(bands, "__len__") else [bands])]
    if not (1 <= len(texts) <= 3 and all(text.isdecimal() and int(text) for text in texts)):
        raise SettingError("--bands takes one to three band numbers, counted from 1, like 3,2,1")
    return tuple(map(int, texts))
