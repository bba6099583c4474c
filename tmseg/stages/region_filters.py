"""`--keep`, `--min-area`, `--min-size` and `--drop-edge`: which regions are left out."""

from collections.abc import Iterator, Sequence

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import SettingError
from tmseg.core.settings.measuring import RegionSettings
from tmseg.core.sizes import in_pixels
from tmseg.maps.measures import Columns


def failed_filters(
    sections: Columns, scale: Calibration, axes: int, settings: RegionSettings, kept: Sequence[int]
) -> Iterator[tuple[str, np.ndarray]]:
    """For each filter that is set: the words for a message, and by body, whether it fails.

    `axes` is 3 for a stack in Z, and `kept` are the ids that `--keep` names.
    """
    body = sections["body"]
    if kept:
        yield "of other classes (--keep)", np.bincount(body, np.isin(sections["label"], kept)) == 0
    if least := settings.min_area:
        words = least if isinstance(least, str) else f"{least:,} pixels"
        pixels = np.bincount(body, sections["pixels"])
        yield f"under {words} (--min-area)", pixels < in_pixels("--min-area", least, scale, axes)
    if least := settings.min_size:
        if axes == 3 and not scale.depth:
            raise SettingError("--min-size needs the step in Z, as in --pixel-size 0.2x0.2x1um")
        areas, depth = np.bincount(body, sections["area"]), scale.depth or 1
        diameters = np.cbrt(6 / np.pi * areas * depth) if axes == 3 else np.sqrt(4 / np.pi * areas)
        smallest = (scale.spacing or (1, 1))[1] * in_pixels("--min-size", least, scale, 1)
        yield f"under {least} across (--min-size)", diameters < smallest
    if settings.drop_edge:
        yield "at the edge (--drop-edge)", np.bincount(body, sections["touches_edge"]) > 0
