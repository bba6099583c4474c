"""Image segmentation and its benchmarks on an ordinary CPU.

The public names are listed in `__init__.pyi`, and load when first used.
"""

import os
from functools import cache
from typing import Any

__version__ = "0.4.0"

# ONNX Runtime's official builds report to their maker, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@cache
def _names() -> Any:
    import lazy_loader  # Only now, since the command needs none of this to start.

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    return _names()[2] if name == "__all__" else _names()[0](name)


def __dir__() -> list[str]:
    return _names()[1]()
