from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.learning import LearnSettings


@click.command()
@options.image_files
@options.reading(None, "1024, or more if the masks have finer detail")
@options.truth()
@options.names
@click.option("--void", hidden=True)
@options.settings(LearnSettings)
@options.network
@options.artifact_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Learn your own classes from masks or strokes on some of IMAGES.

    It chooses its settings by cross-validation, and prints each class's IoU on what was held out.
    Apply the model with segment --model.

    \b
    Example:
      tmseg learn labelled/ --truth masks/ --names classes.txt -o model.npz
      tmseg learn photo.jpg --truth strokes.png --truth-void 0 -o model.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.segmenters.learning import learn

    given = Given(values)
    settings, output = given.settings(LearnSettings), outputs.destination(given, maps=False)
    images = inputs.images(given)
    truth = inputs.truth_for(given, images, complete=False, expected=Kind.LABELS, strokes=True)
    output.check_for(Kind.CLASSES)
    model = learn(images, truth, settings, given["max_side"], given.run)
    output.write(model.artifact(), given.run)
