from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.topics import SpatialLdaSettings


@click.command()
@options.artifact
@options.settings(SpatialLdaSettings)
@options.map_output
@options.common
def command(**values: Any) -> None:
    """Fit Spatial LDA to words, with documents on a grid, and label each patch.

    \b
    Example:
      tmseg fit-slda words.npz --topics 5 -o topics.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.topics import write_fit

    given = Given(values)
    settings, output = given.settings(SpatialLdaSettings), outputs.destination(given)
    write_fit(inputs.source(given, Kind.WORDS), settings, given.run, output)
