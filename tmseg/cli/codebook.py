from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.topics import CodebookSettings, DescriptorSettings


@click.command()
@options.images
@options.settings(CodebookSettings)
@options.settings(DescriptorSettings)
@options.network
@options.artifact_output
@options.common
def command(**values: Any) -> None:
    """Cluster the patches of IMAGES, or stored descriptors, into visual words.

    \b
    Example:
      tmseg codebook photos/ --words 200 -o codebook.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.io.images.sources import Images
    from tmseg.stages.words import codebook, describe

    given = Given(values)
    descriptors, settings = given.settings(DescriptorSettings), given.settings(CodebookSettings)
    output, source = outputs.destination(given, maps=False), inputs.images_or_descriptors(given)
    output.check_for(Kind.CODEBOOK)
    described = describe(source, descriptors, given.run) if isinstance(source, Images) else source
    output.write(codebook(described, settings, given.run), given.run)
