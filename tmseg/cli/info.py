import json
from typing import Any

import click

from tmseg.cli import options


@click.command()
@options.artifact
@options.kind
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
@options.common
def command(**values: Any) -> None:
    """Say what an artifact holds and how it was made, and check that all of it can be read.

    \b
    Example:
      tmseg info topics.npz
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.io.artifacts.schema import MADE_BY
    from tmseg.report.summary import describe_source, summary_text

    given = Given(values)
    summary = describe_source(inputs.source(given, *MADE_BY, Kind.BERKELEY))
    click.echo(json.dumps(summary, indent=1) if given["as_json"] else summary_text(summary))
