from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import CutSettings


@click.command()
@options.artifact
@options.kind
@options.settings(CutSettings)
@options.map_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Turn boundaries into a hierarchy of closed regions, or cut one into labels.

    INPUT is boundaries, as an artifact or PNGs from any detector, or a hierarchy.

    \b
    Example:
      tmseg regions boundaries.npz --count 12 -o labels/
    """
    from tmseg.cli.call import Call
    from tmseg.stages.contours import regions

    call = Call(given)
    settings = call.settings(CutSettings)
    with call.output() as write:
        write(regions(call.source("boundaries", "hierarchy"), settings, call.run))
