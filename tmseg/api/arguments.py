"""What the calls share: their keyword arguments, and the keys of what they are given."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tmseg.core.errors import SettingError, suggestion
from tmseg.io.keys.listing import key_of


def flags_of(options: Mapping[str, Any], known: type, paths: set[str]) -> dict[str, Any]:
    """The options that are set, once each is a field of `known` and the `paths` are paths."""
    for name in options.keys() - known.__annotations__.keys():
        raise SettingError(f"no argument '{name}'; {suggestion(name, known.__annotations__)}")
    flags = {name: value for name, value in options.items() if value is not None}
    for name in flags.keys() & paths:
        if not isinstance(flags[name], str | os.PathLike):
            raise SettingError(f"{name} must be a path, not {flags[name]!r}")
        flags[name] = os.fspath(flags[name])
    return flags


def with_keys(items: Iterable[Any]) -> list[tuple[str, Any]]:
    """Files by their names, and arrays by their positions, unless a mapping gives the keys."""
    if isinstance(items, Mapping):
        return [(str(key), each) for key, each in items.items()]
    return [
        (key_of(Path(Path(each).name)) if isinstance(each, str | os.PathLike) else str(n), each)
        for n, each in enumerate(items)
    ]
