"""A command's `-o`."""

import sys

from tmseg.cli.given import Given
from tmseg.core.errors import SettingError
from tmseg.io.output.destination import Destination, folder_named


def destination(given: Given, maps: bool = True) -> Destination:
    """The output, once it is known to be usable. `maps` allows PNGs."""
    if given["output"] is None and sys.stdout.isatty():
        raise SettingError("standard output is a terminal; name an output with -o, or pipe it")
    clean, resume = (
        # A config file may set them for every run, whether or not it writes a folder.
        given.get(name, False) and (name in given.flags or names_folder(given))
        for name in ("clean", "resume")
    )
    return Destination(given["output"] or "-", given.inputs, maps, clean, resume)


def names_folder(given: Given) -> bool:
    return folder_named(given["output"] or "-") is not None
