"""Write tmseg/api/calls.pyi, from which editors and type checkers learn the calls' keywords.

Run it after a change to an everyday command's options, or to its call. A test fails until then.

Usage: write_stub.py
"""

import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, get_overloads

from tmseg.api import calls

STUB = Path(__file__).parents[1] / "tmseg/api/calls.pyi"
_HEADING = "# Written by scripts/write_stub.py, from the commands' options. Do not edit it.\n"
# A class with its module, as a signature prints it: `collections.abc.Sequence`, `numpy.ndarray`.
_QUALIFIED = re.compile(
    r"\b((?:collections|numpy|os|pathlib|typing|tmseg|PIL)[\w.]*)\.([A-Za-z]\w*)"
)


def stub_text() -> str:
    """What the stub should hold now."""
    imports = {"from typing import Any, Literal, Optional, Union, overload"}

    def imported(match: re.Match[str]) -> str:
        imports.add(f"from {match[1]} import {match[2]}")
        return match[2]

    definitions = []
    for name in sorted(calls.CALLS):
        function = getattr(calls, name)
        doc = textwrap.indent(f'"""{function.__doc__}\n"""', " " * 4)
        signatures = _signatures(function)
        for signature in signatures:
            line = _QUALIFIED.sub(imported, f"def {name}{signature}:").replace("NoneType", "None")
            definitions += ["@overload"] * (len(signatures) > 1) + [line, doc]
    text = "\n".join([_HEADING, *sorted(imports), "CALLS: dict[str, str]", *definitions])
    # Ruff sorts the imports, drops the unused ones, and writes unions with `|`.
    return _ruff(_ruff(text, "check", "--fix-only", "--unsafe-fixes"), "format")


def _signatures(function: Any) -> list[inspect.Signature]:
    """The function's signature, or else that of each of its overloads, with all the options."""
    whole, declared = inspect.signature(function), function.__annotations__
    options = [each for name, each in whole.parameters.items() if name not in declared]
    overloads = map(inspect.signature, get_overloads(function))
    return [
        each.replace(parameters=[*each.parameters.values()][:-1] + options) for each in overloads
    ] or [whole]


def _ruff(text: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "-q", "--stdin-filename", str(STUB)]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    STUB.write_text(stub_text())
