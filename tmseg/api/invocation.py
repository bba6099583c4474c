"""The way into every job, for the command and for Python alike."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tmseg.core.commands.request import Request
from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import ClassList
from tmseg.core.registry import resolve
from tmseg.core.runtime import one_thread
from tmseg.core.settings.option import flag_of
from tmseg.io.masks.class_lists import class_list
from tmseg.io.output.files import Inputs
from tmseg.parallel import Workers
from tmseg.stages.run import Run


class Shell(NamedTuple):
    """The terminal that a command runs in. A Python call has none."""

    show: Callable[[str], None]  # Prints on standard output.
    progress: bool


class Invocation(Request):
    """What a job works from: a request's options, with its workers and its input files.

    `run` holds the seed and the workers. `inputs` lists the files that no output may replace.
    `shell` is None in a Python call.
    """

    def __init__(self, request: Request, shell: Shell | None = None) -> None:
        super().__init__(request.name, request.flags, request.tables)
        values = [v for each in self.values() for v in (each if type(each) is tuple else [each])]
        paths = [value for value in values if isinstance(value, Path)]
        if paths.count(Path("-")) > 1:
            raise SettingError("standard input can carry only one of the inputs; name a file")
        self.shell, self.inputs = shell, Inputs(paths)
        progress = bool(shell and shell.progress)
        workers = Workers(self["jobs"], self.get("scheduler"), progress, processes=bool(shell))
        self.run = Run.of(self, workers)

    @cached_property
    def names(self) -> ClassList | None:
        """The class list of `--names`. It is read only once, since it may come from a pipe."""
        return class_list(self.get("names"))


def perform(
    request: Request, shell: Shell | None = None, job: Callable[[Invocation], Any] | None = None
) -> Any:
    """Check that the required options are there, run the command's job, and return its result.

    Another `job` may be given to run with the same options.
    """
    given = Invocation(request, shell)
    for option in request.command.options.values():
        if option.required and not given.has(option.name):
            raise SettingError(f"{flag_of(option.name)} is required")
        if option.shell_only and not shell:
            given.refuse([option.name], "changes what the command prints; a call prints nothing")
    with one_thread():
        return (job or resolve(request.command.job))(given)


def call(name: str, options: Mapping[str, Any], **inputs: Any) -> Any:
    """Run the command `name` as a Python call. `inputs` are its positional arguments."""
    return perform(request_of(name, options, **inputs))


def request_of(name: str, options: Mapping[str, Any], **inputs: Any) -> Request:
    """The checked request for a Python call's keyword `options` and positional `inputs`."""
    if "source" in inputs and inputs["source"] is None:  # The command would read standard input.
        raise DataError("labels must be arrays or a path, not None")
    return Request.of(name, {**options, **inputs})
