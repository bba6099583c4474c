"""The stages that clean labels."""

from pathlib import Path
from typing import Any

from tmseg.core.commands import Command, shared
from tmseg.core.settings.cleaning import MaskSettings, RefineSettings
from tmseg.core.settings.option import Option

MASK = Command(
    "api.cleaning:mask",
    """Clean labels with the frequency mask or the connection mask.

    INPUT is an artifact, a PNG or a folder of PNGs. Sizes count patches where the labels
    have them, and pixels otherwise.

    Example:
      tmseg mask topics.npz --method connection --size 11 --proportion 0.3 -o labels/
    """,
    MaskSettings.options(),
    shared.MAPS,
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
    rivals=[({"auto"}, {"method", "size", "proportion", "iterations"})],
)
REFINE = Command(
    "api.cleaning:refine",
    """Move labels onto the edges of --images, or take a majority vote inside --regions.

    Example:
      tmseg refine topics.npz --images photos/ -o labels/
    """,
    shared.PHOTOGRAPHS,
    Option("regions", "Labels whose regions each take one label.", Path),
    RefineSettings.options(),
    shared.MAPS,
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
    rivals=[({"regions"}, {"images", "radius", "max_side", "bands", "axes"})],
)


def _listed(name: str, help: str, default: str) -> Option:
    """Several values of one of the mask's settings, with commas between them."""
    (one,) = MaskSettings.options(name)

    def parsed(value: Any) -> tuple[Any, ...]:
        parts = Option(name).checked(value).split(",")
        return tuple(dict.fromkeys(one.checked(part.strip()) for part in parts))

    return Option(name, help, parsed, parsed(default), metavar="LIST", shown_default=default)


SWEEP = Command(
    "api.cleaning:sweep",
    """Score labels after each pass of every combination of mask settings.

    Example:
      tmseg sweep topics.npz --truth GroundTruth/ --size 3,9,15 -o sweep.csv
    """,
    shared.MAPS,
    shared.truth(),
    _listed("method", "The masks.", "frequency,connection"),
    _listed("size", "The sizes S.", "3,5,7,9,11,13,15,17,19"),
    _listed("proportion", "The proportions P.", "0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1"),
    Option("iterations", "Score every pass up to this I.", int, 50, 0, 1000),
    shared.output(
        "FILE.csv, with the plots beside it in FILE.png; or FOLDER/ for both.",
        shown_default="CSV on standard output",
    ),
    shared.COMMON,
)
