"""What a command was given: its flags and config, as settings."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from tmseg.cli.notes import print_notes
from tmseg.core.errors import SettingError
from tmseg.core.runtime import prepare_libraries
from tmseg.core.settings.base import Settings
from tmseg.io.output.files import Inputs
from tmseg.parallel import Workers
from tmseg.stages.run import Run

AnySettings = TypeVar("AnySettings", bound=Settings)
Rivals = Sequence[tuple[Collection[str], Collection[str]]]


class Given(dict[str, Any]):
    """The options by name.

    `rivals` are pairs of groups of options that exclude each other. A flag from one group
    cancels what the config file says of the other.
    """

    def __init__(self, options: dict[str, Any], rivals: Rivals = ()) -> None:
        super().__init__(options)
        context = click.get_current_context()
        origins = {name: context.get_parameter_source(name) for name in options}
        self.flags = {n for n, origin in origins.items() if origin == ParameterSource.COMMANDLINE}
        self.chosen = {n for n, origin in origins.items() if origin != ParameterSource.DEFAULT}
        defaults = {each.name: each.to_info_dict()["default"] for each in context.command.params}
        for one, other in (*rivals, *(pair[::-1] for pair in rivals)):
            if any(self[name] not in (None, False, ()) for name in self.flags.intersection(one)):
                for name in self.chosen.intersection(other) - self.flags:
                    self[name] = () if type(self[name]) is tuple else defaults[name]
                    self.chosen.remove(name)
        values = [v for each in self.values() for v in (each if type(each) is tuple else [each])]
        paths = [value for value in values if isinstance(value, Path)]
        if paths.count(Path("-")) > 1:
            raise SettingError("standard input can carry only one of the inputs; name a file")
        self.inputs = Inputs(paths)
        progress = not self["quiet"] and sys.stderr.isatty()
        workers = Workers(self["jobs"], self.get("scheduler"), progress, processes=True)
        self.run = Run(self["seed"], workers, self.get("weights"), self.get("device", Run.device))
        prepare_libraries()
        print_notes(self["quiet"])

    def settings(self, kind: type[AnySettings]) -> AnySettings:
        return kind(**{field.name: self[field.name] for field in fields(kind)})

    def if_chosen(self, name: str) -> Any:
        """The option's value if a flag or the config file set it, and otherwise None."""
        return self[name] if name in self.chosen else None
