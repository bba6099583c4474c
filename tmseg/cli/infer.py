from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.topics import InferSettings


@click.command()
@options.artifact
@click.option("--model", type=options.PATH, required=True, help="Topics from fit-lda or fit-slda.")
@options.settings(InferSettings)
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Label the words of new images with a saved topic model.

    \b
    Example:
      tmseg quantize new/ --codebook topics.npz | tmseg infer --model topics.npz -o labels/
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.topics import infer

    given = Given(values)
    settings, output = given.settings(InferSettings), outputs.destination(given)
    words = inputs.source(given, Kind.WORDS)
    model = inputs.artifact(given, given["model"], Kind.TOPICS)
    output.write(infer(words, model, settings, given.run), given.run)
