"""Settings of `export`."""

from dataclasses import dataclass

from tmseg.core.registry import ANNOTATION_FORMATS
from tmseg.core.settings.base import Settings, setting
from tmseg.core.settings.images import MAX_PIXELS


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Writing labels for other tools."""

    format: str = setting("coco", "The format to write.", of=" ".join(ANNOTATION_FORMATS))
    tolerance: float = setting(1.0, "How far a polygon may stray, in pixels.", 0, 100)
    min_area: int = setting(
        4, "In polygons, regions of fewer pixels join their surroundings.", 1, MAX_PIXELS
    )
    keep: str = setting("", "The classes to cut out, separated by commas.  [default: all]")
    plain: bool = setting(False, "Cut out masks of 0 and 255 instead of RGBA pictures.")
