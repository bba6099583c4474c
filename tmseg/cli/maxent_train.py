from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.boundaries import MaxentSettings


@click.command()
@options.images
@options.truth()
@options.names
@click.option("--void", type=int, help="The value that means 'no label' in label PNGs.")
@options.settings(MaxentSettings)
@options.network
@options.artifact_output
@options.common
def command(**values: Any) -> None:
    """Train the maximum-entropy boundary tagger on IMAGES and their truth.

    With --annotator, only the images that this person segmented are used.

    \b
    Example:
      tmseg maxent-train images/train --truth groundTruth/train -o model.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.training import maxent_train

    given = Given(values)
    settings, output = given.settings(MaxentSettings), outputs.destination(given, maps=False)
    images = inputs.images(given)
    truth = inputs.truth_for(given, images, not given["annotator"], expected=Kind.BOUNDARIES)
    output.check_for(Kind.MAXENT)
    output.write(maxent_train(images, truth, settings, given.run), given.run)
