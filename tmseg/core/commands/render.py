"""`render`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.rendering import RenderSettings
from tmseg.core.settings.scoring import ScoreSettings

RENDER = Command(
    "api.rendering:run_render",
    """Draw any artifact over its images.

    A codebook or a maxent model is shown by what it makes of the images. With --truth, the
    report has scores, errors and the confusion matrix, and puts the worst images first.

    Example:
      tmseg render labels.npz --images photos/ --truth truth/ -o report.html
      tmseg render labels/ --images photos/ --outline --numbers -o overlays/
    """,
    shared.MAPS,
    shared.OBJECTS,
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
