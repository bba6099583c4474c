"""`--config FILE.toml`: one table per command, which supplies that command's defaults."""

from pathlib import Path
from typing import Any

import click

from tmseg.core.errors import SettingError, suggestion

TABLES = "tmseg.config"


def load(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    if path is None or context.resilient_parsing:
        return path
    from tmseg.cli.main import COMMANDS
    from tmseg.io.config import read_config

    tables = {}
    for name, table in read_config(path).items():
        if name not in COMMANDS:
            raise SettingError(f"{path}: no command [{name}]; {suggestion(name, COMMANDS)}")
        tables[name] = _checked(context, name, table, f"{path}: [{name}]")
    context.meta[TABLES] = tables
    context.default_map = tables.get(context.command.name or "")
    return path


def _checked(
    context: click.Context, name: str, table: dict[str, Any], where: str
) -> dict[str, Any]:
    """The table's values by parameter name, converted as the same flags would be."""
    from tmseg.cli.main import cli

    command = cli.get_command(context, name)
    assert command is not None
    options = {
        flag.removeprefix("--"): option
        for option in command.params
        for flag in option.opts
        if flag.startswith("--") and flag != "--config"
    }
    values = {}
    for key, value in table.items():
        option = options.get(key.replace("_", "-"))
        if option is None:
            raise SettingError(f"{where} has no key '{key}'; {suggestion(key, options)}")
        listed = value if isinstance(value, list) else [value]
        # As text, because click would cut 3.7 down to the integer 3.
        texts = [str(each) for each in listed]
        try:
            converted = option.type_cast_value(
                context, texts if option.multiple else ",".join(texts)
            )
        except click.BadParameter as error:
            raise SettingError(f"{where} {key}: {error.message}") from error
        values[str(option.name)] = converted
    return values
