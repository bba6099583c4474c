"""Worker processes, for tasks whose threads would queue for Python's lock."""

import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from itertools import islice
from typing import Any

from tmseg.core.errors import TmsegError
from tmseg.core.runtime import prepare_libraries, prepare_process
from tmseg.parallel.ordering import in_order

# A forked worker starts at once, with the kernels loaded. Only Linux's libraries allow that.
_FORKS = sys.platform == "linux"
_START_SECONDS = 0.1 if _FORKS else 8.0
# Sending a shorter task to another process costs more than it saves.
_SHORTEST_TASK = 0.0003 if _FORKS else 0.0015
# Short tasks go to a worker several at a time, since each message costs about a millisecond. The
# limit on their number bounds the memory where small images are followed by large ones.
_BATCH_SECONDS, _MOST_IN_BATCH = 0.04, 8
_function: Callable[[Any], Any]


def _runs_a_network() -> bool:
    """ONNX Runtime needs no lock, and its threads and devices would not survive a fork."""
    return "onnxruntime" in sys.modules


def pay_off(task_seconds: float, tasks: int) -> bool:
    """Whether so many tasks of this length are done sooner on processes than on threads."""
    is_long = task_seconds > _SHORTEST_TASK and task_seconds * tasks > _START_SECONDS
    return is_long and not _runs_a_network()


def on_processes(
    function: Callable[[Any], Any], items: Iterable[Any], count: int, read: Callable[[Any], Any]
) -> Iterator[Any]:
    """`function(read(item))` for each item, in order, on `count` new processes.

    A forked worker inherits `read` and calls it itself, so the data never passes through this
    process. Any other worker is sent what `read` returns.
    """
    forks = _FORKS and not _runs_a_network()
    context = multiprocessing.get_context("fork" if forks else "spawn")
    task = (lambda item: function(read(item))) if forks else function
    waiting, size = iter(items if forks else map(read, items)), 1
    batches = iter(lambda: list(islice(waiting, size)), [])
    # Windows can wait on no more than 61 processes.
    count = min(count, 61) if sys.platform == "win32" else count
    with ProcessPoolExecutor(count, context, _start, (task,)) as pool:
        try:
            done = in_order(lambda batch: pool.submit(_call, batch), batches, 3 * count)
            for results, size in done:  # noqa: B007 - `batches` reads the new size
                yield from results
        except BrokenProcessPool as error:
            raise TmsegError(
                "a worker process was killed, perhaps for want of memory; lower --jobs"
            ) from error


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    gc.freeze()  # A collection would write to every inherited object, and so copy the memory.
    prepare_process()
    prepare_libraries()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command reports it, and stops the workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Even SIGKILL must leave no worker behind."""
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _call(batch: list[Any]) -> tuple[list[Any], int]:
    """The results of one batch, and how many such tasks the next batch should hold."""
    start = time.perf_counter()
    results = list(map(_function, batch))
    fitting = len(batch) * _BATCH_SECONDS / (time.perf_counter() - start)
    return results, min(math.ceil(fitting), _MOST_IN_BATCH)
