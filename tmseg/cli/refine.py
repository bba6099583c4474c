from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.cleaning import RefineSettings


@click.command()
@options.photographs
@click.option("--regions", type=options.PATH, help="Labels whose regions each take one label.")
@options.settings(RefineSettings)
@options.maps
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Move labels onto the edges of --images, or take a majority vote inside --regions.

    \b
    Example:
      tmseg refine topics.npz --images photos/ -o labels/
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.cleaning import refine_by_images, refine_by_regions

    given = Given(values, [({"images"}, {"regions"})])
    if bool(given["images"]) == bool(given["regions"]):
        raise click.UsageError("give either --images or --regions")
    settings, output = given.settings(RefineSettings), outputs.destination(given)
    labels = inputs.source(given, Kind.LABELS)
    if given["regions"]:
        refined = refine_by_regions(labels, inputs.regions_for(given, labels))
    else:
        refined = refine_by_images(labels, inputs.images_for(given, labels), settings)
    output.write(refined, given.run)
