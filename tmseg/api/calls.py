"""The everyday Python calls, as `tmseg` exports them: with their options in the signature.

A call such as `segment` takes `**options`, because its options are declared once, in its
`Command`. When a call is first asked for here, those options are written into its signature and
its docstring, for `inspect.signature` and `help()`. Editors and type checkers read `calls.pyi`
instead, which `scripts/write_stub.py` writes from the result.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tmseg.core.commands import GROUPS, command_named
from tmseg.core.errors import as_keywords
from tmseg.core.registry import resolve
from tmseg.core.settings.option import Data, Option, Output
from tmseg.io.images.sources import PathName
from tmseg.segmenters.base import Segmenter

# By call: the command whose options it takes. It is defined in the module of that command's job.
# There, `NOT_TAKEN` may name by call the options that it does not take.
CALLS = {name: name for name in GROUPS["Everyday jobs"] if name not in ("paint", "info")}
CALLS |= {"fit": "segment", "load": "segment"}

# What a caller may pass, where an option's `type` does not say so itself.
_TYPES: dict[Any, Any] = {
    Path: PathName,
    Output: PathName,
    Data: PathName | np.ndarray | Sequence[Any] | Mapping[Any, Any],
    "model": PathName | Segmenter,
    "weights": PathName,
    **dict.fromkeys(("map", "colours"), str | Sequence[str] | Mapping[Any, Any]),
    **dict.fromkeys(
        ("axes", "scheduler", "class_property", "suffix", "truth_suffix", "annotator"), str
    ),
}


@cache
def __getattr__(name: str) -> Callable[..., Any]:
    """The call of this name, with its options. Only its own module is imported."""
    if name not in CALLS:
        raise AttributeError(name)
    command = command_named(CALLS[name])
    module = resolve(command.job.partition(":")[0])
    function, refused = getattr(module, name), getattr(module, "NOT_TAKEN", {}).get(name, ())
    options = [
        option
        for option in command.options.values()
        if not (option.positional or option.shell_only or option.name in refused)
    ]
    function.__signature__ = _with_options(inspect.signature(function), options)
    text, heading, example = inspect.cleandoc(function.__doc__ or "").partition("\n\nExample:")
    function.__doc__ = "\n".join([text, "", "Args:", *map(_described, options)]) + heading + example
    return function


def _with_options(signature: inspect.Signature, options: list[Option]) -> inspect.Signature:
    """The signature with a keyword for each option that it lacks, in place of `**options`."""
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(option.name, keyword, default=option.default, annotation=_type(option))
        for option in options
        if option.name not in signature.parameters
    ]
    return signature.replace(parameters=own + added)


def _type(option: Option) -> Any:
    """The annotation of an option's keyword."""
    if option.words:
        words: Any = Literal[option.words]
        kind = words if option.type is str else option.type | words
    elif option.type in (bool, int, float):
        kind = option.type
    else:  # Text such as "3", "0.5um" or "1,2,3" may also be given as a number or a list.
        text = str | float | Sequence[Any]
        kind = _TYPES.get(option.name) or _TYPES.get(option.type, text)
    if option.many and option.type not in (str, Data):
        kind = kind | Sequence[kind]
    return kind | None if option.default is None else kind


def _described(option: Option) -> str:
    """An option's lines in a docstring. A call's output does not default to standard output."""
    shown = option.type is not Output and option.shown_default
    text = f"{option.name}: {option.help}" + (f" Default: {shown}." if shown else "")
    return textwrap.fill(as_keywords(text), 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
