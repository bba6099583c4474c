"""The real size of an image's pixels, and its place on the map."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Calibration:
    """As the file states it. With no `spacing`, lengths are in pixels."""

    spacing: tuple[float, float] | None = None  # A pixel's height and width, in `unit`.
    unit: str | None = None
    depth: float | None = None  # From one plane to the next in Z, in `unit`.
    place: dict[str, Any] | None = None  # A GeoTIFF's own tags.

    @classmethod
    def from_json(cls, entry: Any) -> "Calibration":
        return cls(**entry | ({"spacing": tuple(entry["spacing"])} if "spacing" in entry else {}))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
