"""Settings of `export`."""

from dataclasses import dataclass

from tmseg.core.errors import SettingError
from tmseg.core.registry import ANNOTATION_FORMATS
from tmseg.core.settings.base import Settings, flag_of, setting
from tmseg.core.settings.images import MAX_PIXELS

_FORMATS_OF = {
    "tolerance": "labelme yolo geojson imagej",
    "min_area": "coco labelme yolo geojson imagej",
    "keep": "coco labelme yolo geojson imagej cutouts",
    "plain": "cutouts",
    "per": "coco cutouts",
    "val_share": "yolo",
}


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Writing labels for other tools."""

    format: str = setting(
        "coco", "The format to write.", of=" ".join([*ANNOTATION_FORMATS, "tiff"])
    )
    tolerance: float | None = setting(
        None, "How far a polygon may stray, in pixels.  [default: 1 in labelme and yolo]", 0, 100
    )
    min_area: int | None = setting(
        None,
        "Regions of fewer pixels get no shape.  [default: 4 in labelme, 16 or for objects 4 in "
        "yolo]",
        1,
        MAX_PIXELS,
    )
    keep: str = setting("", "The classes to write, separated by commas.")
    plain: bool = setting(False, "Cut out masks of 0 and 255 instead of RGBA pictures.")
    per: str | None = setting(
        None,
        "One annotation or cutout for each object or connected piece, or for each whole class.  "
        "[default: region in coco, class in cutouts]",
        of="region class",
    )
    val_share: float | None = setting(
        None, "The share of the images that yolo holds out for validation.", 0.01, 0.99
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, formats in _FORMATS_OF.items():
            is_given = getattr(self, name) is not None and getattr(self, name) is not False
            if is_given and getattr(self, name) != "" and self.format not in formats.split():
                raise SettingError(f"{flag_of(name)} is for --format {formats.replace(' ', ', ')}")
        if self.per == "class" and self.min_area:
            raise SettingError("--min-area does not apply to --per class")

    def least_polygon(self, of_objects: bool) -> int:
        """YOLO trains on masks of a quarter the side, where 16 pixels are one."""
        return self.min_area or (16 if self.format == "yolo" and not of_objects else 4)
