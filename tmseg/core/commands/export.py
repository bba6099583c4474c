"""`export`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.exporting import ExportSettings

EXPORT = Command(
    "api.exporting:run_export",
    """Write labels for an annotation tool or a trainer.

    labelme, yolo and cutouts need --images. A file that was corrected since an earlier export is
    never replaced.

    Example:
      tmseg export labels/ --format coco --images photos/ -o labels.json
      tmseg export labels/ --format labelme --images photos/ -o to-correct/
    """,
    shared.MAPS,
    shared.PHOTOGRAPHS,
    ExportSettings.options(),
    shared.output("FILE.json for coco; FOLDER/ for the other formats.", required=True),
    shared.FOLDER_RULES,
    shared.COMMON,
)
