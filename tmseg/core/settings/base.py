"""How a setting is declared. Each field is also an option, of a command and of its Python call."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from tmseg.core.settings.option import Option, flag_of

__all__ = ["Settings", "flag_of", "setting"]


def setting(
    default: Any, help: str, low: Any = None, high: Any = None, of: str = "", **more: Any
) -> Any:
    """A field that is a number from `low` to `high`, or one of the words in `of`, or either.

    `more` are further fields of its `Option`, such as `many` or a `type` that parses it.
    """
    rules = {"help": help, "low": low, "high": high, "words": tuple(of.split())}
    return field(default=default, metadata=rules | more)


@dataclass(frozen=True)
class Settings:
    """The base of the settings classes. It checks each field against its range."""

    def __post_init__(self) -> None:
        for option in self.options():
            value = getattr(self, option.name)
            if value is not None or option.default is not None:
                object.__setattr__(self, option.name, option.checked(value))

    @classmethod
    @cache
    def options(cls, *names: str) -> tuple[Option, ...]:
        """An option for each field, or for those named."""
        return tuple(
            Option(each.name, default=each.default, negatable=True, **_rules(each))
            for each in fields(cls)
            if not names or each.name in names
        )


def _rules(declared: Any) -> dict[str, Any]:
    if declared.metadata["low"] is None:
        kind: type = bool if declared.type in (bool, bool | None) else str
    else:
        kind = float if declared.type in (float, float | None) else int
    return {"type": kind, **declared.metadata}
