"""The library's notes and warnings, on standard error."""

import logging
import sys

import click


class _Notes(logging.Handler):
    """Away from a terminal, notes wait for success, so that a failure is one line in a log."""

    def __init__(self) -> None:
        super().__init__()
        self.held: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.held.append("tmseg: " + " ".join(record.getMessage().splitlines()))
        if record.levelno >= logging.WARNING or sys.stderr.isatty():
            self.show()

    def show(self) -> None:
        while self.held:
            click.echo(self.held.pop(0), err=True)

    def end(self) -> None:
        if sys.exception() is None:
            self.show()


def print_notes(quiet: bool) -> None:
    logger, notes = logging.getLogger("tmseg"), _Notes()
    logger.handlers = [notes]
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    click.get_current_context().call_on_close(notes.end)
