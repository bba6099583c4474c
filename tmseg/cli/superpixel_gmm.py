from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.mixtures import MixtureSettings


@click.command()
@options.images
@options.settings(MixtureSettings)
@click.option(
    "--regions", type=options.PATH, help="Your own superpixels, as labels, instead of SLIC's."
)
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Fit a Gaussian mixture to a sample of each image, and vote in its superpixels.

    \b
    Example:
      tmseg superpixel-gmm photos/ --classes 4-7 --sample 0.1 -o labels/
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.stages.mixtures import superpixel_gmm

    given = Given(values)
    settings, output = given.settings(MixtureSettings), outputs.destination(given)
    images = inputs.images(given)
    regions = inputs.regions_for(given, images) if given["regions"] else None
    output.write(superpixel_gmm(images, settings, given.run, regions), given.run)
