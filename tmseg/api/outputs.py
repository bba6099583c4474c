"""Where a job's result goes: to `-o`, to standard output, or back to a Python caller."""

import sys
from typing import Any

from tmseg.api.invocation import Invocation
from tmseg.core.errors import SettingError
from tmseg.core.records import Source
from tmseg.io.output.destination import Destination, folder_named
from tmseg.stages.writing import label_arrays, write


def destination(given: Invocation, maps: bool = True) -> Destination:
    """Where `-o` points, or else standard output. `maps` allows PNGs, TIFFs and folders."""
    if given["output"] is None and sys.stdout.isatty():
        raise SettingError("standard output is a terminal; name an output with -o, or pipe it")
    return Destination(given["output"] or "-", given.inputs, maps, *folder_rules(given))


def wanted(given: Invocation, maps: bool = True) -> Destination | None:
    """As `destination`, but None for a Python call that names no output."""
    if given.shell or given["output"]:
        return destination(given, maps)
    given.refuse([name for name in ("clean", "resume") if given.get(name)], "needs --output")
    return None


def folder_rules(given: Invocation) -> tuple[bool, bool]:
    """The values of `--clean` and `--resume`.

    One config file may serve many runs, so its values count only where the output is a folder.
    """
    in_folder = folder_named(given["output"] or "-") is not None
    clean, resume = (
        given.get(name, False) and (name in given.flags or in_folder)
        for name in ("clean", "resume")
    )
    return clean, resume


def deliver(labels: Source, output: Destination | None, given: Invocation) -> dict[str, Any] | None:
    """Write the labels or, with no output, give them as arrays by key."""
    if output is None:
        return label_arrays(labels, given.run)
    write(labels, output, given.run)
    return None


def like(argument: Any, by_key: Any) -> Any:
    """The results in the form of the caller's argument: one array for one image, or else by key."""
    from tmseg.api.given_images import is_single

    is_one = isinstance(by_key, dict) and len(by_key) == 1 and is_single(argument)
    return next(iter(by_key.values())) if is_one else by_key
