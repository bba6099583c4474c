"""Config files: one TOML table a command."""

import tomllib
from pathlib import Path
from typing import Any

from tmseg.core.errors import SettingError
from tmseg.io.keys.listing import read_text


def read_config(path: Path) -> dict[str, dict[str, Any]]:
    """The tables by command, with their keys spelt as Python arguments."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"{path}: not valid TOML: {error}") from error
    for name, table in document.items():
        if not isinstance(table, dict):
            raise SettingError(f"{path}: '{name}' must stand under a command's table, like [mask]")
    return {
        name: {key.replace("-", "_"): value for key, value in table.items()}
        for name, table in document.items()
    }
