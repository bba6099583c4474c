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
@options.reading(None, "the codebook's")
@options.network
@options.artifact_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Give each patch of IMAGES, or of stored descriptors, its nearest visual word.

    The features and the patch size are the codebook's.

    \b
    Example:
      tmseg codebook photos/ | tmseg quantize photos/ --codebook - -o words.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.stages.words import quantize

    given = Given(values)
    output = outputs.destination(given, maps=False)
    book = inputs.artifact(given, given["codebook"], Kind.CODEBOOK, Kind.TOPICS)
    source = inputs.images_or_descriptors(given, book.header.facts)
    output.write(quantize(source, book, given.run), given.run)
