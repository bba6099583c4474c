"""Settings for a whole process that runs stages: the command, or a cluster's worker."""

import ctypes
import os
import sys
from functools import cache

# --jobs threads do the parallel work, so each library gets one thread in each of them.
_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def prepare_process() -> None:
    """The thread limits hold for the libraries that are not yet imported."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    # glibc would return each image's arrays to the system, which stalls every thread.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
