"""How images are read."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from tmseg.core.errors import SettingError

MAX_SIDE = 512
MAX_BANDS = 64
MAX_PLANES = 100_000
# An image or map of more pixels is never held whole, only read by window.
MAX_PIXELS = 200_000_000
MAX_WINDOWED_PIXELS = 100_000_000_000


class ValueRange(NamedTuple):
    """The samples that count as black and white, in files whose full scale is `scale`."""

    low: float
    high: float
    scale: float


class BandView(NamedTuple):
    """The bands that a model was fitted on, and how they become the three that a network sees."""

    bands: int
    names: tuple[str, ...] | None = None
    # For each band, its values that count as 0 and 1. None for grey and colour pictures.
    ranges: tuple[tuple[float, float], ...] | None = None
    # Red, green and blue: a weight for each band, and then an offset.
    mix: tuple[tuple[float, ...], ...] | None = None
    # Whether a picture's `value_range` stays as it is, even for an image that it clips.
    fixed: bool = False

    @property
    def channels(self) -> int:
        """Of a record's `bands`, or where it has none, of its `image`."""
        return self.bands if self.ranges else 3


@dataclass(frozen=True)
class ImageSettings:
    """How an image becomes a working copy.

    Without a `value_range`, each deep image is stretched by itself. `full` also keeps an 8-bit
    copy at full size, where the working copy is smaller. Without a `view`, only the first three
    bands are seen. `axes` and `crop` act when a file is opened, and no model keeps them.
    """

    max_side: int = MAX_SIDE
    bands: tuple[int, ...] | None = None
    value_range: ValueRange | None = None
    full: bool = False
    axes: str | None = None
    view: BandView | None = None
    vouched: bool = False  # The user chose the bands, so their names need not be the view's.
    # Whether a record holds only `bands`, with the file's own values, for a model that sets the
    # exposure by itself. It needs a `view`.
    unexposed: bool = False
    # Whether several channels that are no colour picture are refused, unless `bands` chose three.
    pictures_only: bool = False
    # Whether values beyond black and white are kept, for a model that may change the exposure.
    unclipped: bool = False
    crop: tuple[int, ...] | None = None  # X, Y, width and height of the only part that counts.

    def __post_init__(self) -> None:
        if not (isinstance(self.max_side, Integral) and self.max_side >= 0):
            raise SettingError(f"--max-side must be 0 or more pixels, not {self.max_side!r}")
        object.__setattr__(self, "max_side", int(self.max_side))
        if self.bands is not None:
            object.__setattr__(self, "bands", parse_bands(self.bands))
        if self.axes is not None:
            object.__setattr__(self, "axes", parse_axes(self.axes))


def parse_bands(bands: Any) -> tuple[int, ...]:
    """From text like "3,2,1", a number, or several."""
    if isinstance(bands, str):
        bands = bands.split(",")
    texts = [str(band).strip() for band in (bands if hasattr(bands, "__len__") else [bands])]
    if not (1 <= len(texts) <= MAX_BANDS and all(text.isdecimal() and int(text) for text in texts)):
        raise SettingError(f"--bands takes 1 to {MAX_BANDS} numbers, counted from 1, like 3,2,1")
    return tuple(map(int, texts))


def parse_crop(crop: Any) -> tuple[int, ...]:
    """From text like "0,0,1024,700", or four numbers."""
    parts = crop.split(",") if isinstance(crop, str) else crop if hasattr(crop, "__len__") else ()
    texts = [str(part).strip() for part in parts]
    if not (len(texts) == 4 and all(map(str.isdecimal, texts)) and all(map(int, texts[2:]))):
        raise SettingError(
            "--crop takes X,Y,W,H in whole pixels from the top left corner, like 0,0,1024,700; "
            f"not {crop!r}"
        )
    return tuple(map(int, texts))


def parse_axes(axes: Any) -> str:
    """From text like "zcyx". S, as tifffile calls a pixel's colour samples, counts as bands."""
    letters = str(axes).strip().upper()
    if len(set(letters)) < len(letters) or not set("YX") <= set(letters) <= set("TZCSYX"):
        raise SettingError(
            f"--axes takes Y, X and any of Z, T and C, each once, like ZCYX; not {axes!r}"
        )
    return letters
