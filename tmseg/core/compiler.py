"""Compiling loops with numba, and caching the result on disk."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import is_jitted


@cache
def _source_stamp(name: str) -> bytes:
    """A hash of a module's source, and of every module from which it takes compiled code."""
    module = sys.modules[name]
    used = {__name__}
    for value in list(vars(module).values()):
        if is_jitted(value):
            used.add(value.py_func.__module__)
        elif isinstance(value, ModuleType) and value.__name__.startswith("tmseg."):
            used.add(value.__name__)
    stamps = [_source_stamp(other) for other in sorted(used - {name})]
    return hashlib.sha256(Path(str(module.__file__)).read_bytes() + b"".join(stamps)).digest()


class _Cache(FunctionCache):
    """numba watches only a function's own file, though it inlines kernels from others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_stamp(function.__module__)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that its compiler needs, a third of a second. Finished
        # code needs only the memory allocator.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # A crash or a full disk can leave a cache file empty or cut short.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # The work can go on without a cache.
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first call. The code runs without the GIL, so plain threads share the work."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # A read-only install with no home folder has nowhere to cache.
        compiled._cache = _Cache(function)
    return compiled


# Lets sums be reordered into vector lanes. The order is still fixed on a given machine.
vector_kernel = partial(kernel, fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})
# For loops that allocate nothing. Counting references to their arrays would cost more than they do.
bare_kernel = partial(kernel, _nrt=False, fastmath={"contract"})
