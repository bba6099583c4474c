from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import MaskSettings


@click.command()
@options.settings(MaskSettings)
@options.maps
@options.map_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Clean labels with the frequency mask or the connection mask.

    INPUT is an artifact, a PNG or a folder of PNGs. Sizes count patches where the labels
    have them, and pixels otherwise.

    \b
    Example:
      tmseg mask topics.npz --method connection --size 11 --proportion 0.3 -o labels/
    """
    from tmseg.cli.call import Call
    from tmseg.stages.cleaning import mask

    call = Call(given)
    if given["auto"] and (fixed := call.flags() & {"method", "size", "proportion", "iterations"}):
        raise click.UsageError(f"--auto chooses --{min(fixed)} itself; give one or the other")
    settings = call.settings(MaskSettings)
    with call.output() as write:
        write(mask(call.source("labels"), settings, call.run))
