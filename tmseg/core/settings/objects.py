"""Settings of `objects`."""

from dataclasses import dataclass
from functools import partial

from tmseg.core.settings.base import Settings, setting
from tmseg.core.settings.measuring import sides_and_unit
from tmseg.core.sizes import parse_size


@dataclass(frozen=True)
class ObjectSettings(Settings):
    """From class labels to objects."""

    keep: tuple[str, ...] = setting(
        (), "The classes to count.  [default: all but the background]", many=True, metavar="CLASS"
    )
    split: bool | None = setting(
        None,
        "Cut touching objects apart at their necks.",
        type=bool,
        shown_default="yes, unless numbered objects are to grow",
    )
    min_area: float | str = setting(
        1,
        "Drop objects of fewer pixels, or under a size such as 20um2 or 50um3.",
        type=partial(parse_size, "--min-area", (2, 3)),
        metavar="SIZE",
    )
    grow: float | str = setting(
        0,
        "Grow each object by N pixels, or a length such as 2um, until it meets another.",
        type=partial(parse_size, "--grow", (1,)),
        metavar="N",
    )
    pixel_size: str | None = setting(
        None,
        "Side of a pixel, such as 0.65um, or WIDTHxHEIGHTxDEPTH.",
        metavar="SIZE",
        shown_default="as the files state it",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pixel_size is not None:
            sides_and_unit(self.pixel_size)
