from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import CodebookSettings, DescriptorSettings


@click.command()
@options.images
@options.settings(CodebookSettings)
@options.settings(DescriptorSettings)
@options.network
@options.artifact_output
@options.common
def command(**given: Any) -> None:
    """Cluster the patches of IMAGES, or stored descriptors, into visual words.

    \b
    Example:
      tmseg codebook photos/ --words 200 -o codebook.npz
    """
    from tmseg.cli.call import Call
    from tmseg.stages.words import codebook

    call = Call(given)
    descriptors, settings = call.settings(DescriptorSettings), call.settings(CodebookSettings)
    with call.output(maps=False) as write:
        write(codebook(call.images_or_descriptors(), descriptors, settings, call.run))
