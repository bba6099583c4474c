import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tmseg.cli import options


@click.command()
@options.maps
@options.photographs
@options.truth(required=False)
@click.option(
    "--limit",
    type=click.IntRange(1, 1000),
    default=200,
    help="Images on a sheet or in a report, at most.",
)
@click.option(
    "--columns",
    type=click.IntRange(1, 50),
    show_default="a square sheet",
    help="Images across a sheet.",
)
@options.output(
    "FOLDER/ of overlays, a contact sheet FILE.png, or a report FILE.html.", required=True
)
@options.folder_rules
@options.network
@options.common
def command(**values: Any) -> None:
    """Draw any artifact over its images.

    A codebook or a maxent model is shown by what it makes of the images. With --truth, the
    report has scores and puts the worst images first.

    \b
    Example:
      tmseg render labels.npz --images photos/ --truth truth/ -o report.html
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.header import Kind
    from tmseg.io.destination import folder_named
    from tmseg.io.folders import OutputFolder
    from tmseg.io.output import whole_file
    from tmseg.io.schema import MADE_BY
    from tmseg.stages import rendering

    given, path, folder = Given(values), Path(values["output"]), folder_named(values["output"])
    if not folder and path.suffix.lower() not in (".png", ".html"):
        raise click.UsageError(f"-o {path}: the output must be FOLDER/, FILE.png or FILE.html")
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
    limit = given["limit"]
    with whole_file(path, given.inputs) as file:
        if path.suffix.lower() == ".png":
            file.write(
                rendering.sheet_png(source, images, truth, limit, given["columns"], given.run)
            )
        else:
            file.write(rendering.report(source, images, truth, limit, given.run).encode())
    if len(source.keys) > limit:
        logging.getLogger(__name__).info(
            f"{path} shows {limit} of {len(source.keys)} images; see --limit"
        )
