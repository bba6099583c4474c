"""An option, and the one check of its value: from a flag, a config file or a keyword argument."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from tmseg.core.errors import SettingError, suggestion


class Data:
    """The type of an input that is a path or, from Python, the thing itself: arrays, say."""


class Output:
    """The type of a path to write. It stays text, since a last slash marks a folder."""


def flag_of(name: str) -> str:
    """An option's name as the command line spells it: `--max-side` for `max_side`."""
    return "--" + name.replace("_", "-")


def is_path(value: object) -> bool:
    """Whether the value is text or a path object."""
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True)
class Option:
    """One option of a command, which is also a key of its config table and a Python keyword.

    `type` is bool, int, float, str, Path, Data, Output, or a function that parses the value. A
    value is one of the `words`, or else of the type. Text with `words` can be nothing else.
    """

    name: str
    help: str = ""
    type: Any = str
    default: Any = None
    low: float | None = None
    high: float | None = None
    words: tuple[str, ...] = ()
    many: bool = False  # It may be repeated, and its value is a tuple.
    required: bool = False
    # Without this it would do nothing, and is refused: "truth", or "format=labelme|yolo".
    needs: str = ""
    shell_only: bool = False  # It changes only what a command prints.
    # How the command line spells it and shows it.
    positional: bool = False
    short: str | None = None
    negatable: bool = False
    metavar: str | None = None
    shown_default: str | None = None

    def checked(self, value: Any) -> Any:
        """The value in the option's type, or a `SettingError` that says what is wrong with it."""
        if not self.many:
            return self._one(value)
        values = value if isinstance(value, list | tuple | set) else [value]
        if self.type is Data and not all(map(is_path, values)):
            return value
        return tuple(map(self._one, values))

    def _one(self, value: Any) -> Any:
        flag = flag_of(self.name)
        if isinstance(value, str) and value in self.words:
            return value
        if self.type in (int, float):
            return self._number(value)
        if self.words:
            raise SettingError(f"{flag} cannot be '{value}'; {suggestion(str(value), self.words)}")
        if self.type is bool:
            if str(value) not in ("True", "False", "0", "1") or isinstance(value, str):
                raise SettingError(f"{flag} must be true or false, not {value!r}")
            return bool(value)
        if self.type is str:
            return self._text(value)
        if self.type not in (Path, Data, Output):
            return self.type(value)
        if is_path(value):
            return os.fspath(value) if self.type is Output else Path(value)
        if self.type is not Data or isinstance(value, Real):
            raise SettingError(f"{flag} must be a path, not {value!r}")
        return value

    def _number(self, value: Any) -> Any:
        """As Python's own type, since NumPy's numbers could not be written to a manifest."""
        number = value
        if isinstance(value, str):
            with suppress(ValueError):
                number = self.type(value)
        is_number = isinstance(number, Real if self.type is float else Integral)
        if not is_number or isinstance(number, bool) or not self._allows(number):
            wanted = "an integer" if self.type is int else "a number"
            if self.low is not None:
                span = f"from {self.low} to {self.high}" if self.high else f"{self.low} or more"
                wanted = span if is_number else f"{wanted}, {span}"
            choices = "".join(f"'{word}' or " for word in self.words)
            raise SettingError(f"{flag_of(self.name)} must be {choices}{wanted}, not {value}")
        return self.type(number)

    def _allows(self, number: Any) -> bool:
        above = self.low is None or number >= self.low
        return above and (self.high is None or number <= self.high)

    def _text(self, value: Any) -> str:
        """A list stands for its items with commas between them, and a mapping for KEY=VALUE."""
        if isinstance(value, Mapping):
            return ",".join(f"{key}={self._text(each)}" for key, each in value.items())
        if isinstance(value, list | tuple):
            return ",".join(map(self._text, value))
        if not (is_path(value) or isinstance(value, Real)):
            raise SettingError(f"{flag_of(self.name)} must be text, not {value!r}")
        return str(value)
