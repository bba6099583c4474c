"""`measure` and `render`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.core.settings.rendering import RenderSettings
from tmseg.core.settings.scoring import ScoreSettings

MEASURE = Command(
    "api.measuring:run_measure",
    """Write the areas of each image's classes, or the shape of each region, as CSV.

    With --images, each row also has the mean intensity, in the files' own values.

    Example:
      tmseg measure labels/ -o areas.csv
      tmseg measure labels/ --per region --pixel-size 0.65 --images photos/ -o regions.csv
    """,
    shared.MAPS,
    shared.PHOTOGRAPHS,
    MeasureSettings.options(),
    shared.output("FILE.csv.", shown_default="standard output"),
    shared.COMMON,
)
RENDER = Command(
    "api.rendering:run_render",
    """Draw any artifact over its images.

    A codebook or a maxent model is shown by what it makes of the images. With --truth, the
    report has scores, errors and the confusion matrix, and puts the worst images first.

    Example:
      tmseg render labels.npz --images photos/ --truth truth/ -o report.html
    """,
    shared.MAPS,
    shared.PHOTOGRAPHS,
    shared.truth(required=False),
    RenderSettings.options(),
    ScoreSettings.options("match"),
    shared.output(
        "FOLDER/ of overlays, a contact sheet FILE.png, or a report FILE.html.", required=True
    ),
    shared.FOLDER_RULES,
    shared.NETWORK,
    shared.COMMON,
)
