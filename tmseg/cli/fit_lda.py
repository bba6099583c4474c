from typing import Any

import click

from tmseg.cli import options
from tmseg.settings import LdaSettings


@click.command()
@options.artifact
@options.settings(LdaSettings)
@options.map_output
@options.common
def command(**given: Any) -> None:
    """Fit LDA to words, with each image as a document, and label each patch.

    \b
    Example:
      tmseg fit-lda words.npz --topics 5 -o topics.npz
    """
    from tmseg.cli.call import Call
    from tmseg.stages.topics import fit

    call = Call(given)
    settings = call.settings(LdaSettings)
    with call.output() as write:
        write(fit(call.source("words"), settings, call.run))
