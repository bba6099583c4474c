from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import MaxentSettings


@click.command()
@options.images
@options.truth()
@click.option("--void", type=int, help="The value that means 'no label' in label PNGs.")
@options.settings(MaxentSettings)
@options.network
@options.artifact_output
@options.common
def command(**given: Any) -> None:
    """Train the maximum-entropy boundary tagger on IMAGES and their truth.

    With --annotator, only the images that this person segmented are used.

    \b
    Example:
      tmseg maxent-train images/train --truth groundTruth/train -o model.npz
    """
    from tmseg.cli.call import Call
    from tmseg.stages.training import maxent_train

    call = Call(given)
    settings = call.settings(MaxentSettings)
    with call.output(maps=False) as write:
        images = call.images()
        truth = call.truth(images, complete=not given["annotator"])
        write(maxent_train(images, truth, settings, call.run))
