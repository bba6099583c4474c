"""`info`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.option import Option

INFO = Command(
    "api.info:info",
    """Say what an artifact holds and how it was made, and check that all of it can be read.

    Example:
      tmseg info topics.npz
    """,
    shared.ARTIFACT,
    shared.KIND,
    Option("json", "Print everything, as JSON.", bool, False),
    shared.COMMON,
)
