from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import MixtureSettings


@click.command()
@options.images
@options.settings(MixtureSettings)
@click.option(
    "--regions", type=options.PATH, help="Your own superpixels, as labels, instead of SLIC's."
)
@options.map_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Fit a Gaussian mixture to a sample of each image, and vote in its superpixels.

    \b
    Example:
      tmseg superpixel-gmm photos/ --classes 4-7 --sample 0.1 -o labels/
    """
    from tmseg.cli.call import Call
    from tmseg.stages.mixtures import superpixel_gmm

    call = Call(given)
    settings = call.settings(MixtureSettings)
    with call.output() as write:
        images = call.images()
        write(
            superpixel_gmm(images, settings, call.run, call.regions() if given["regions"] else None)
        )
