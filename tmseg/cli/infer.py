from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import InferSettings


@click.command()
@options.artifact
@click.option("--model", type=options.PATH, required=True, help="Topics from fit-lda or fit-slda.")
@options.settings(InferSettings)
@options.map_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Label the words of new images with a saved topic model.

    \b
    Example:
      tmseg quantize new/ --codebook topics.npz | tmseg infer --model topics.npz -o labels/
    """
    from tmseg.cli.call import Call
    from tmseg.stages.topics import infer

    call = Call(given)
    settings = call.settings(InferSettings)
    with call.output() as write:
        write(
            infer(call.source("words"), call.artifact(given["model"], "topics"), settings, call.run)
        )
