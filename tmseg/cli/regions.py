from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.boundaries import CutSettings


@click.command()
@options.artifact
@options.kind
@options.settings(CutSettings)
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Turn boundaries into a hierarchy of closed regions, or cut one into labels.

    INPUT is boundaries, as an artifact or PNGs from any detector, or a hierarchy.

    \b
    Example:
      tmseg regions boundaries.npz --count 12 -o labels/
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.contours import regions

    given = Given(values, [({"threshold"}, {"count"})])
    settings, output = given.settings(CutSettings), outputs.destination(given)
    source = inputs.source(given, Kind.BOUNDARIES, Kind.HIERARCHY)
    output.write(regions(source, settings), given.run)
