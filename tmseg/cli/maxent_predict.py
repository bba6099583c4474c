from dataclasses import replace
from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.boundaries import PredictSettings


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
def command(**values: Any) -> None:
    """Give each pixel of IMAGES the probability that a person would draw a boundary there.

    \b
    Example:
      tmseg maxent-predict photo.jpg | tmseg regions --count 12 -o regions.png
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.contours import maxent_predict
    from tmseg.stages.shipped import model_path

    given = Given(values)
    settings, output = given.settings(PredictSettings), outputs.destination(given)
    model = inputs.artifact(given, model_path(given["model"]), Kind.MAXENT)
    images = inputs.images(given, replace(model.header.facts, max_side=None))
    output.write(maxent_predict(images, model, settings, given.run), given.run)
