"""Settings of `export`."""

from dataclasses import dataclass

from tmseg.core.registry import ANNOTATION_FORMATS
from tmseg.core.settings.base import Settings, setting
from tmseg.core.settings.images import MAX_PIXELS

_POLYGONS = "format=labelme|yolo|geojson|imagej"


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Writing labels for other tools."""

    format: str = setting(
        "coco", "The format to write.", of=" ".join([*ANNOTATION_FORMATS, "tiff"])
    )
    tolerance: float | None = setting(
        None, "How far a polygon may stray, in pixels.", 0, 100,
        needs=_POLYGONS, shown_default="1 in labelme and yolo, else 0",
    )  # fmt: skip
    min_area: int | None = setting(
        None, "Regions of fewer pixels get no shape.", 1, MAX_PIXELS,
        needs=f"{_POLYGONS}|coco|cutouts", shown_default="4 in labelme, 4 or 16 in yolo, else 1",
    )  # fmt: skip
    keep: tuple[str, ...] = setting(
        (), "The classes to write, by name or id.", many=True,
        needs=f"{_POLYGONS}|coco|cutouts", metavar="CLASS,...",
    )  # fmt: skip
    plain: bool = setting(
        False, "Cut out masks of 0 and 255 instead of RGBA pictures.", needs="format=cutouts"
    )
    per: str | None = setting(
        None, "Write each object or connected piece, or each whole class.", of="region class",
        needs="format=coco|cutouts", shown_default="region in coco, class in cutouts",
    )  # fmt: skip
    val_share: float | None = setting(
        None, "The share of the images held out for validation.", 0.01, 0.99, needs="format=yolo"
    )

    @property
    def per_class(self) -> bool:
        return self.per == "class" or (self.format == "cutouts" and not self.per)

    def least_polygon(self, of_objects: bool) -> int:
        """YOLO trains on masks of a quarter the side, where 16 pixels are one."""
        return self.min_area or (16 if self.format == "yolo" and not of_objects else 4)
