"""`sample`."""

from dataclasses import replace

from tmseg.core.commands import Command, shared
from tmseg.core.commands.measure import GROUPS
from tmseg.core.settings.option import Option

SAMPLE = Command(
    "api.sampling:run_sample",
    """Draw a random sample of labelled images to check by hand, for measure --truth.

    Images that taught the model are never drawn. With the same --seed, a larger --count keeps the
    earlier images or windows. Of one large map or slide, draw points or windows.

    Example:
      tmseg sample found/ -o to-check.csv
      tmseg sample cover.tif --of points -o points.csv
    """,
    shared.MAPS,
    shared.OBJECTS,
    Option("of", "What to draw.", default="images", words=("images", "points", "windows")),
    Option(
        "count",
        "How many: images of each group, points of each class, or windows.",
        int,
        None,
        1,
        100_000,
        shown_default="5 images, 50 points or 20 windows",
    ),
    Option("side", "A window's side, in pixels.", int, 256, 8, 4096, needs="of=windows"),
    replace(GROUPS, needs="of=images"),
    shared.output("FILE.csv.", shown_default="standard output"),
    shared.COMMON,
)
