"""What a command was asked to do: its flags, over its config table, over its defaults."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from tmseg.core.commands import command_named
from tmseg.core.commands.config import Tables, config_path, read_config
from tmseg.core.errors import SettingError, suggestion
from tmseg.core.settings.base import Settings
from tmseg.core.settings.option import Option, flag_of

AnySettings = TypeVar("AnySettings", bound=Settings)


class Request(Mapping[str, Any]):
    """Every option's value by name: from a flag, or else the config file, or else the default.

    `flags` holds only what was given to this very call. `chosen` holds that and the config's.
    """

    def __init__(self, name: str, flags: Mapping[str, Any], tables: Tables) -> None:
        self.name, self.command, self.flags, self.tables = name, command_named(name), flags, tables
        table = dict(tables.get(name, {}))
        active = {option for option, value in flags.items() if value is not False}
        for one, other in self.command.rivals:
            if ours := sorted(active.intersection(one)):
                self.refuse(active.intersection(other), f"does not go with {flag_of(ours[0])}")
                table = {key: value for key, value in table.items() if key not in other}
        self.chosen = table | dict(flags)

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any]) -> "Request":
        """Check the arguments and read the config file. An argument of None counts as not given."""
        options = command_named(name).options
        for unknown in sorted(arguments.keys() - options.keys()):
            raise SettingError(f"no argument '{unknown}'; {suggestion(unknown, options)}")
        flags = {key: options[key].checked(v) for key, v in arguments.items() if v is not None}
        if "config" in flags:
            flags["config"] = config_path(flags["config"])
        request = cls(name, flags, read_config(flags["config"]) if "config" in flags else {})
        for key in (key for key, value in flags.items() if value is not False):
            request._check_needs(options[key])
        return request

    def _check_needs(self, option: Option) -> None:
        """Refuse an option if another that it `needs` is missing, or has the wrong value."""
        for need in option.needs.split():
            other, _, listed = need.partition("=")
            words = listed.split("|") if listed else []
            if other in self and not (str(self[other]) in words if words else self.has(other)):
                self.refuse([option.name], f"needs {flag_of(other)} {' or '.join(words)}".strip())

    def has(self, name: str) -> bool:
        """Whether an input is given, or a switch is on. Unlike `bool`, this is safe for arrays."""
        value = self.get(name)
        return not (value is None or value is False or (isinstance(value, tuple) and not value))

    def __getitem__(self, name: str) -> Any:
        option = self.command.options[name]
        return self.chosen.get(name, (option.default or ()) if option.many else option.default)

    def __iter__(self) -> Iterator[str]:
        return iter(self.command.options)

    def __len__(self) -> int:
        return len(self.command.options)

    def settings(self, kind: type[AnySettings], **defaults: Any) -> AnySettings:
        """The settings class `kind`, filled from the chosen values. `defaults` replace its own."""
        names = {each.name for each in fields(kind)}
        return kind(**{key: v for key, v in (defaults | self.chosen).items() if key in names})

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raise an error if any of these options was given as a flag, where it would do nothing.

        The config file may set them, since it may serve other runs too.
        """
        for name in sorted(self.flags.keys() & set(names)):
            raise SettingError(f"{flag_of(name)} {reason}")

    def refuse_network(self, used: object) -> None:
        """Refuse `--weights` and `--device` unless DINOv2 is `used`."""
        if not used:
            self.refuse(("weights", "device"), "is for DINOv2, which this run does not use")

    def stage(self, name: str, *handed_on: str) -> "Request":
        """The request for the stage `name` that this command runs.

        It reads that stage's config table. The options `handed_on`, the seed and the network's
        options are passed to it as flags.
        """
        names = *handed_on, "seed", "weights", "device"
        return Request(name, {n: self.chosen[n] for n in names if n in self.chosen}, self.tables)

    def with_tables(self, tables: Tables) -> "Request":
        """The same flags, over other config tables."""
        return Request(self.name, self.flags, tables)

    def over(self, stored: Tables | None) -> "Request":
        """This request, with a saved model's `stored` tables as defaults beneath its config."""
        tables = {
            name: {key: value for key, value in table.items() if value is not None}
            for name, table in (stored or {}).items()
        }
        for name, table in self.tables.items():
            replaces = name in ("regions", "mask")  # Their keys exclude one another.
            tables[name] = ({} if replaces else tables.get(name, {})) | table
        return self.with_tables(tables)
