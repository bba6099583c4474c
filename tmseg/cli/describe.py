from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import DescriptorSettings


@click.command()
@options.images
@options.settings(DescriptorSettings)
@options.network
@options.artifact_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Compute the patch descriptors of IMAGES, for codebook and quantize to share.

    \b
    Example:
      tmseg describe photos/ --features dinov2 -o descriptors.npz
    """
    from tmseg.cli.call import Call
    from tmseg.stages.words import describe

    call = Call(given)
    settings = call.settings(DescriptorSettings)
    with call.output(maps=False) as write:
        write(describe(call.images(), settings, call.run))
