"""`export`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.exporting import ExportSettings

EXPORT = Command(
    "api.exporting:run_export",
    """Write labels for an annotation tool, a trainer, Fiji, QuPath or a GIS.

    labelme, yolo and cutouts need --images. A file that was corrected since an earlier export is
    never replaced.

    Example:
      tmseg export labels/ --format coco --images photos/ -o labels.json
      tmseg export cover.tif --format geojson -o cover.geojson
      tmseg export labels/ --format labelme --images photos/ -o to-correct/
    """,
    shared.MAPS,
    shared.OBJECTS,
    shared.PHOTOGRAPHS,
    ExportSettings.options(),
    shared.output("FOLDER/, or FILE.json, FILE.geojson, FILE.zip or FILE.tif.", required=True),
    shared.FOLDER_RULES,
    shared.COMMON,
)
