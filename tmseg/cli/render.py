import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.rendering import RenderSettings
from tmseg.core.settings.scoring import ScoreSettings


@click.command()
@options.maps
@options.photographs
@options.truth(required=False)
@options.settings(RenderSettings)
@options.settings(ScoreSettings, "match")
@options.output(
    "FOLDER/ of overlays, a contact sheet FILE.png, or a report FILE.html.", required=True
)
@options.folder_rules
@options.network
@options.common
def command(**values: Any) -> None:
    """Draw any artifact over its images.

    A codebook or a maxent model is shown by what it makes of the images. With --truth, the
    report has scores, errors and the confusion matrix, and puts the worst images first.

    \b
    Example:
      tmseg render labels.npz --images photos/ --truth truth/ -o report.html
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.io.artifacts.schema import MADE_BY
    from tmseg.io.output.destination import folder_named
    from tmseg.io.output.files import whole_file
    from tmseg.io.output.folders import OutputFolder
    from tmseg.stages import rendering

    given, path, folder = Given(values), Path(values["output"]), folder_named(values["output"])
    if not folder and path.suffix.lower() not in (".png", ".html"):
        raise click.UsageError(f"-o {path}: the output must be FOLDER/, FILE.png or FILE.html")
    settings = given.settings(RenderSettings)
    source = inputs.source(given, *MADE_BY)
    images = inputs.images_for(given, source) if given["images"] else None
    source = rendering.drawable(source, images, given.run)
    truth = inputs.truth_for(given, source) if given["truth"] else None
    if folder:
        header = source.header.after("render", {}, Kind.PICTURES)
        target = OutputFolder(
            folder, header.kind, header.recipe(), given.inputs, given["clean"], given["resume"]
        )
        with target.open(source) as held:
            pending = replace(source, keys=held.pending)
            for key, data in rendering.overlay_pngs(pending, images, given.run):
                held.add(key, {f"{key}.png": data})
            held.finish(header)
        return
    shown = source, images, truth, given["match"], settings, given.run
    with whole_file(path, given.inputs) as file:
        is_sheet = path.suffix.lower() == ".png"
        file.write(rendering.sheet_png(*shown) if is_sheet else rendering.report(*shown).encode())
    if len(source.keys) > settings.limit:
        logging.getLogger(__name__).info(
            "%s shows %d of %d images; see --limit", path, settings.limit, len(source.keys)
        )
