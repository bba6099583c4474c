from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import SpatialLdaSettings


@click.command()
@options.artifact
@options.settings(SpatialLdaSettings)
@options.map_output
@options.common
def command(**given: Any) -> None:
    """Fit Spatial LDA to words, with documents on a grid, and label each patch.

    \b
    Example:
      tmseg fit-slda words.npz --topics 5 -o topics.npz
    """
    from tmseg.cli.call import Call
    from tmseg.stages.topics import fit

    call = Call(given)
    settings = call.settings(SpatialLdaSettings)
    with call.output() as write:
        write(fit(call.source("words"), settings, call.run))
