from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import RefineSettings


@click.command()
@options.photographs
@click.option("--regions", type=options.PATH, help="Labels whose regions each take one label.")
@options.settings(RefineSettings)
@options.maps
@options.map_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Move labels onto the edges of --images, or take a majority vote inside --regions.

    \b
    Example:
      tmseg refine topics.npz --images photos/ -o labels/
    """
    from tmseg.cli.call import Call
    from tmseg.stages.cleaning import refine_by_images, refine_by_regions

    if bool(given["images"]) == bool(given["regions"]):
        raise click.UsageError("give either --images or --regions")
    call = Call(given)
    settings = call.settings(RefineSettings)
    with call.output() as write:
        labels = call.source("labels")
        if given["regions"]:
            write(refine_by_regions(labels, call.regions(), call.run))
        else:
            write(refine_by_images(labels, call.images(), settings, call.run))
