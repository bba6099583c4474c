from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.base import flag_of
from tmseg.core.settings.exporting import ExportSettings

_ONLY_FOR = {("tolerance", "min_area"): ("labelme", "yolo"), ("keep", "plain"): ("cutouts",)}


@click.command()
@options.maps
@options.photographs
@options.settings(ExportSettings)
@options.output("FILE.json for coco; FOLDER/ for the other formats.", required=True)
@options.folder_rules
@options.common
def command(**values: Any) -> None:
    """Write labels for an annotation tool or a trainer.

    labelme, yolo and cutouts need --images. A file that was corrected since an earlier export is
    never replaced.

    \b
    Example:
      tmseg export labels/ --format coco --images photos/ -o labels.json
      tmseg export labels/ --format labelme --images photos/ -o to-correct/
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.exporting import export

    given = Given(values)
    settings = given.settings(ExportSettings)
    for names, formats in _ONLY_FOR.items():
        if settings.format not in formats and (flags := given.flags.intersection(names)):
            raise click.UsageError(f"{flag_of(min(flags))} is for --format {' or '.join(formats)}")
    source = inputs.source(given, Kind.LABELS)
    images = inputs.images_for(given, source) if given["images"] else None
    rules = given["clean"], given["resume"]
    export(source, images, settings, given["output"], given.run, given.inputs, *rules)
