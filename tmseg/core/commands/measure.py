"""`measure`."""

from dataclasses import replace
from pathlib import Path

from tmseg.core.commands import Command, shared
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.core.settings.option import Data, Option, Output

GROUPS = Option(
    "groups",
    "CSV file with the columns image and group; or 'folders', for each image's top folder.",
    Data,
    metavar="FILE",
)
_TRUTH, _, *_TRUTH_DETAILS = shared.truth(required=False)

MEASURE = Command(
    "api.measuring:run_measure",
    """Write the counts, sizes, shapes and intensities of labels as CSV.

    Lengths are in real units where the files state a pixel size. With --images, each row also has
    the intensities, in the files' own values. With --truth, a few checked images correct the
    figures of the whole set for the model's error; tmseg sample chooses them.

    Example:
      tmseg measure labels/ -o areas.csv
      tmseg measure labels/ --per region --images photos/ --keep grain --min-area 20 -o grains.csv
      tmseg measure labels/ --per set --pixel-size 2.5nm -o summary.csv --plot sizes.png
      tmseg measure found/ --per set --truth checked/ --objects
      tmseg measure spots/ --within cells/ --per parent -o cells.csv
    """,
    shared.MAPS,
    shared.OBJECTS,
    shared.PHOTOGRAPHS,
    MeasureSettings.options(),
    Option(
        "within",
        "Labels of the parents that hold the regions.",
        Data,
        metavar="PARENTS",
        needs="per=region|section|parent",
    ),
    GROUPS,
    replace(
        GROUPS,
        name="replicates",
        help="The same for replicates, such as wells: a column replicate, or each image's folder.",
    ),
    replace(
        _TRUTH,
        help="True masks of some of the images, or FILE.csv of checked points.",
        needs="per=set",
    ),
    _TRUTH_DETAILS,
    Option(
        "windows",
        "The windows of a map in which --truth is complete.",
        Path,
        metavar="FILE",
        needs="truth",
    ),
    Option("plot", "Also draw the size distributions: FILE.png, FILE.svg or FILE.pdf.", Output),
    Option(
        "plot_of",
        "Draw this figure of --per set by group instead, such as count_per_image.",
        metavar="FIGURE",
        needs="plot",
    ),
    shared.output("FILE.csv.", shown_default="standard output"),
    shared.COMMON,
)
