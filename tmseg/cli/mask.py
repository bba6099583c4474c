from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.cleaning import MaskSettings


@click.command()
@options.settings(MaskSettings)
@options.maps
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Clean labels with the frequency mask or the connection mask.

    INPUT is an artifact, a PNG or a folder of PNGs. Sizes count patches where the labels
    have them, and pixels otherwise.

    \b
    Example:
      tmseg mask topics.npz --method connection --size 11 --proportion 0.3 -o labels/
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.cleaning import mask

    chosen = {"method", "size", "proportion", "iterations"}
    given = Given(values, [({"auto"}, chosen)])
    if given["auto"] and (fixed := given.flags & chosen):
        raise click.UsageError(f"--auto chooses --{min(fixed)} itself; give one or the other")
    settings, output = given.settings(MaskSettings), outputs.destination(given)
    output.write(mask(inputs.source(given, Kind.LABELS), settings, given.run), given.run)
