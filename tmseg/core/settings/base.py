"""How a setting is declared and checked."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from tmseg.core.errors import SettingError, suggestion


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting(default: Any, help: str, low: Any = None, high: Any = None, of: str = "") -> Any:
    """A field that is a number from `low` to `high`, or one of the words in `of`, or either."""
    return field(
        default=default, metadata={"help": help, "low": low, "high": high, "words": of.split()}
    )


@dataclass(frozen=True)
class Settings:
    """Checks each field against its range."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value, rules = getattr(self, each.name), each.metadata
            flag = flag_of(each.name)
            low, high, words = rules["low"], rules["high"], rules["words"]
            if (isinstance(value, str) and value in words) or (value is each.default is None):
                continue
            if each.type is bool and not (isinstance(value, Integral) and value in (0, 1)):
                raise SettingError(f"{flag} must be true or false, not {value!r}")
            number = Real if each.type in (float, float | None) else Integral
            if low is not None and not (isinstance(value, number) and low <= value <= high):
                choices = "".join(f"'{word}' or " for word in words)
                raise SettingError(f"{flag} must be {choices}from {low} to {high}, not {value}")
            if low is None and words:
                raise SettingError(f"{flag} cannot be '{value}'; {suggestion(str(value), words)}")
            if low is not None:  # NumPy's numbers could not be written to a manifest.
                object.__setattr__(self, each.name, (float if number is Real else int)(value))
