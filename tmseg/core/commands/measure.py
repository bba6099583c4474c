"""`measure`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.core.settings.option import Data, Option, Output

MEASURE = Command(
    "api.measuring:run_measure",
    """Write the counts, sizes, shapes and intensities of labels as CSV.

    Lengths are in real units where the files state a pixel size. With --images, each row also has
    the intensities, in the files' own values.

    Example:
      tmseg measure labels/ -o areas.csv
      tmseg measure labels/ --per region --images photos/ --keep grain --min-area 20 -o grains.csv
      tmseg measure labels/ --per set --pixel-size 2.5nm -o summary.csv --plot sizes.png
    """,
    shared.MAPS,
    shared.OBJECTS,
    shared.PHOTOGRAPHS,
    MeasureSettings.options(),
    Option("groups", "CSV file with the columns image and group.", Data, metavar="FILE"),
    Option("plot", "Also draw the size distributions: FILE.png, FILE.svg or FILE.pdf.", Output),
    shared.output("FILE.csv.", shown_default="standard output"),
    shared.COMMON,
)
