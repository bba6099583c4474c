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
@options.network
@options.common
def command(**given: Any) -> None:
    """Draw any artifact over its images.

    A codebook or a maxent model is shown by what it makes of the images. With --truth, the
    report has scores and puts the worst images first.

    \b
    Example:
      tmseg render labels.npz --images photos/ --truth truth/ -o report.html
    """
    from tmseg.cli.call import Call
    from tmseg.io.destination import folder_named
    from tmseg.io.output import whole_file
    from tmseg.io.png_folder import check_folder, write_folder
    from tmseg.io.schema import MADE_BY
    from tmseg.stages import rendering

    call, path, folder = Call(given), Path(given["output"]), folder_named(given["output"])
    if not folder and path.suffix.lower() not in (".png", ".html"):
        raise click.UsageError(f"-o {path}: the output must be FOLDER/, FILE.png or FILE.html")
    source = call.source(*MADE_BY)
    images = call.images() if given["images"] else None
    source = rendering.drawable(source, images, call.run)
    truth = call.truth(source) if given["truth"] else None
    if folder:
        check_folder(folder, source.keys, call.inputs)
        pngs = rendering.overlay_pngs(source, images, call.run)
        write_folder(folder, replace(source.header, kind="pictures"), pngs, call.inputs)
        return
    limit = given["limit"]
    with whole_file(path, call.inputs) as file:
        if path.suffix.lower() == ".png":
            file.write(
                rendering.sheet_png(source, images, truth, limit, given["columns"], call.run)
            )
        else:
            file.write(rendering.report(source, images, truth, limit, call.run).encode())
    if len(source.keys) > limit:
        call.say(f"{path} shows {limit} of {len(source.keys)} images; see --limit")
