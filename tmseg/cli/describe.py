from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.topics import DescriptorSettings


@click.command()
@options.images
@options.settings(DescriptorSettings)
@options.network
@options.artifact_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Compute the patch descriptors of IMAGES, for codebook and quantize to share.

    \b
    Example:
      tmseg describe photos/ --features dinov2 -o descriptors.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.stages.words import describe

    given = Given(values)
    settings, output = given.settings(DescriptorSettings), outputs.destination(given, maps=False)
    output.write(describe(inputs.images(given), settings, given.run), given.run)
