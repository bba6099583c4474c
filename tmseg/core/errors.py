"""Failures that tmseg can explain in one line, each with its exit status."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

_FLAG = re.compile(r"(?<![^\s('])--([a-z][a-z-]*)")


class TmsegError(Exception):
    """Base class. The message names the file and the cause."""

    exit_status = 1

    @property
    def message(self) -> str:
        """As the command prints it, with options as flags."""
        return super().__str__()

    def __str__(self) -> str:
        """As Python shows it, with options as keyword arguments."""
        return as_keywords(self.message)


class DataError(TmsegError, ValueError):
    """An input is malformed, or does not fit the other inputs."""


class BadImageError(DataError):
    """One picture cannot be decoded; `--skip-bad` passes over these."""


class MissingImagesError(DataError):
    """Images that a list or an index names are not there."""


class SettingError(TmsegError, ValueError):
    """A setting is out of range or contradicts another."""

    exit_status = 2


class GateError(TmsegError):
    """A `--require` or `--baseline` check failed. Its message is a short table."""

    exit_status = 3

    def __init__(self, message: str, scores: Any = None) -> None:
        super().__init__(message)
        self.scores = scores  # What `evaluate` would have returned, if it got that far.


def as_keywords(text: str) -> str:
    """The text with each flag spelt as a keyword argument: `max_side` for `--max-side`."""
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_"), text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest name, or else all of them."""
    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
