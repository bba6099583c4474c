"""Config files: one TOML table a command, whose keys are its options."""

import tomllib
from pathlib import Path
from typing import Any

from tmseg.core.commands import COMMANDS, command_named
from tmseg.core.errors import DataError, SettingError, suggestion

Tables = dict[str, dict[str, Any]]
# The exact setting of each of the three sources. `--config` takes these by name.
SHIPPED_CONFIGS = Path(__file__).parents[2] / "configs"


def config_path(given: Path) -> Path:
    """The file that `--config` means: the user's own, or else the shipped config of that name."""
    shipped = {Path(path.stem): path for path in SHIPPED_CONFIGS.glob("*.toml")}
    return given if given.is_file() else shipped.get(given, given)


def read_config(path: Path) -> Tables:
    """The checked values of each command, under their names as keyword arguments."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"{path}: not valid TOML: {error}") from error
    return {name: _checked(name, table, path) for name, table in document.items()}


def _checked(name: str, table: Any, path: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise SettingError(f"{path}: '{name}' must stand under a command's table, like [mask]")
    if name not in COMMANDS:
        raise SettingError(f"{path}: no command [{name}]; {suggestion(name, COMMANDS)}")
    options = {
        option.name.replace("_", "-"): option
        for option in command_named(name).options.values()
        if not (option.positional or option.name == "config")
    }
    values = {}
    for key, value in table.items():
        if (option := options.get(key.replace("_", "-"))) is None:
            raise SettingError(f"{path}: [{name}] has no key '{key}'; {suggestion(key, options)}")
        if option.name in values:
            raise SettingError(f"{path}: [{name}] sets '{key}' twice")
        try:
            values[option.name] = option.checked(value)
        except SettingError as error:
            raise SettingError(f"{path}: [{name}] {error.message.removeprefix('--')}") from error
    return values
