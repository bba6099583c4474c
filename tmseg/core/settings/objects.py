"""Settings of `objects`."""

from dataclasses import dataclass

from tmseg.core.settings.base import Settings, setting
from tmseg.core.settings.images import MAX_PIXELS


@dataclass(frozen=True)
class ObjectSettings(Settings):
    """From class labels to objects."""

    keep: tuple[str, ...] = setting(
        (), "The classes to count.  [default: all but the background]", many=True, metavar="CLASS"
    )
    split: bool = setting(True, "Cut touching objects apart at their necks.")
    min_area: int = setting(1, "Drop objects of fewer pixels.", 1, MAX_PIXELS)
