"""`info`."""

import json

from tmseg.api import inputs
from tmseg.api.invocation import Invocation
from tmseg.core.header import Kind
from tmseg.io.artifacts.schema import MADE_BY
from tmseg.report.summary import describe_source, summary_text


def info(given: Invocation) -> None:
    """Run `tmseg info`: print what an artifact holds and how it was made."""
    summary = describe_source(inputs.source(given, *MADE_BY, Kind.BERKELEY))
    assert given.shell
    text = json.dumps(summary, indent=1) if given["json"] else summary_text(summary)
    given.shell.show(text + "\n")
