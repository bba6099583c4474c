"""Thread limits: for a whole process of tmseg's own, or for one call in somebody else's."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# --jobs workers do the parallel work, so each library gets one thread in each of them.
_THREAD_VARIABLES = dict.fromkeys(
    (
        *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
        *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
    ),
    "1",
)
_DASK_LOGGERS = "distributed", "distributed.client", "tornado", "tornado.application"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def prepare_process() -> None:
    """For tmseg's own processes. The limits hold for the libraries that are not yet imported."""
    os.environ.update(_THREAD_VARIABLES)
    # Dask would log a lost connection with its traceback, beside the line that tmseg prints.
    os.environ.setdefault("DASK_LOGGING", repr(dict.fromkeys(_DASK_LOGGERS, "critical")))
    # glibc would return each image's arrays to the system, which stalls every thread.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    _LIMIT.users += 1  # Never given back, so `one_thread` has nothing to do.


def prepare_libraries() -> None:
    """For tmseg's own processes: it has its own limit of pixels, and reports in its own words."""
    import logging
    import warnings

    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None
    logging.getLogger().addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module="PIL|sklearn")


class _Limit:
    """Counts its users, since calls may nest, or overlap on several threads."""

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, ExitStack()


_LIMIT = _Limit()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 - it brings a second BLAS, which must be found too
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS and OpenCV to one thread, and restore them afterwards. Also a decorator."""
    with _LIMIT.lock:
        if not _LIMIT.users:
            import cv2

            _LIMIT.undo.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            _LIMIT.undo.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _LIMIT.users += 1
    try:
        yield
    finally:
        with _LIMIT.lock:
            _LIMIT.users -= 1
            if not _LIMIT.users:
                _LIMIT.undo.close()
