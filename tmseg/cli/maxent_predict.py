from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import PredictSettings


@click.command()
@options.images
@click.option(
    "--model",
    default="local",
    metavar="FILE|local|dinov2",
    help="A model from maxent-train, or one that ships with tmseg.",
)
@options.settings(PredictSettings)
@options.network
@options.map_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Give each pixel of IMAGES the probability that a person would draw a boundary there.

    \b
    Example:
      tmseg maxent-predict photo.jpg | tmseg regions --count 12 -o regions.png
    """
    from tmseg.cli.call import Call
    from tmseg.stages.contours import maxent_predict, model_path

    call = Call(given)
    settings = call.settings(PredictSettings)
    with call.output() as write:
        model = call.artifact(model_path(given["model"]), "maxent")
        write(maxent_predict(call.images(), model, settings, call.run))
