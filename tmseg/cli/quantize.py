from typing import Any

import click

from tmseg.cli import options


@click.command()
@options.image_files
@click.option(
    "--codebook",
    type=options.PATH,
    required=True,
    help="A codebook, or topics, which hold theirs; - for standard input.",
)
@options.max_side(None, "the codebook's")
@options.network
@options.artifact_output
@options.cluster
@options.common
def command(**given: Any) -> None:
    """Give each patch of IMAGES, or of stored descriptors, its nearest visual word.

    The features and the patch size are the codebook's.

    \b
    Example:
      tmseg codebook photos/ | tmseg quantize photos/ --codebook - -o words.npz
    """
    from tmseg.cli.call import Call
    from tmseg.stages.words import quantize

    call = Call(given)
    with call.output(maps=False) as write:
        book = call.artifact(given["codebook"], "codebook", "topics")
        max_side = None if call.given("max_side") else book.header.facts["max_side"]
        write(quantize(call.images_or_descriptors(max_side), book, call.run))
