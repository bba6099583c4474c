"""A command's options as flags, and the one call that they end in."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tmseg.cli.notes import print_notes
from tmseg.core.commands import COMMANDS, command_named
from tmseg.core.commands.request import Request
from tmseg.core.runtime import prepare_libraries
from tmseg.core.settings.option import Data, Option, Output, flag_of

_METAVARS = {int: "INTEGER", float: "FLOAT"}


def click_command(name: str) -> click.Command:
    command = command_named(name)
    return click.Command(
        name,
        params=list(map(_parameter, command.options.values())),
        callback=partial(_run, name),
        help=command.help.replace("Example:", "\b\n    Example:"),  # So that it is not rewrapped.
        short_help=COMMANDS[name][1],
    )


def _parameter(option: Option) -> click.Parameter:
    """Click only collects the text. The option checks it, as it does a keyword argument."""
    kind: click.ParamType = click.Path() if option.type in (Path, Data, Output) else click.STRING
    if option.positional:
        count, required = -1 if option.many else 1, option.required
        return click.Argument(
            [option.name], type=kind, nargs=count, required=required, metavar=option.metavar
        )
    flag, short = flag_of(option.name), [option.short] if option.short else []
    help = option.help + "  [required]" * option.required
    if option.type is bool:
        flags = f"{flag}/--no-{flag[2:]}" if option.negatable else flag
        return click.Option([*short, flags], is_flag=True, default=option.default, help=help)
    if option.words and option.type is str:
        kind = click.Choice(option.words)
    number = "|".join([_METAVARS[option.type], *option.words]) if option.type in _METAVARS else None
    if (shown := option.shown_default or option.default) not in (None, "", ()):
        help += f"  [default: {shown}]"
    metavar = option.metavar or number
    return click.Option([*short, flag], type=kind, multiple=option.many, metavar=metavar, help=help)


def _run(name: str, /, **values: Any) -> None:
    origin = click.get_current_context().get_parameter_source
    flags = {key: v for key, v in values.items() if origin(key) == ParameterSource.COMMANDLINE}
    request = Request.of(name, flags)
    prepare_libraries()
    print_notes(request["quiet"])
    from tmseg.api.invocation import Shell, perform  # Only now, since help needs none of it.

    progress = not request["quiet"] and sys.stderr.isatty()
    perform(request, Shell(partial(click.echo, nl=False), progress))
