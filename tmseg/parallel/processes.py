"""Worker processes, for tasks whose threads would queue for Python's lock."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

from tmseg.core.errors import TmsegError
from tmseg.core.runtime import prepare_libraries, prepare_process
from tmseg.parallel.ordering import in_order

# A forked worker starts at once, with the kernels loaded. Only Linux's libraries allow that.
_FORKS = sys.platform == "linux"
_START_SECONDS = 0.1 if _FORKS else 8.0
# Sending a shorter task to another process costs more than it saves.
_SHORTEST_TASK = 0.0015
_function: Callable[[Any], Any]


def _runs_a_network() -> bool:
    """ONNX Runtime needs no lock, and its threads and devices would not survive a fork."""
    return "onnxruntime" in sys.modules


def pay_off(task_seconds: float, tasks: int) -> bool:
    if _runs_a_network():
        return False
    return task_seconds > _SHORTEST_TASK and task_seconds * tasks > _START_SECONDS


def on_processes(function: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
    forks = _FORKS and not _runs_a_network()
    context = multiprocessing.get_context("fork" if forks else "spawn")
    # Windows can wait on no more than 61 processes.
    count = min(count, 61) if sys.platform == "win32" else count
    with ProcessPoolExecutor(count, context, _start, (function,)) as pool:
        try:
            yield from in_order(lambda item: pool.submit(_call, item), items, 4 * count)
        except BrokenProcessPool as error:
            raise TmsegError(
                "a worker process was killed, perhaps for want of memory; lower --jobs"
            ) from error


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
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


def _call(item: Any) -> Any:
    return _function(item)
