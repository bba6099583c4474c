"""Tasks on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

from PIL import Image

import tmseg
from tmseg.core.errors import SettingError, TmsegError
from tmseg.core.runtime import one_thread
from tmseg.core.settings.option import Option
from tmseg.parallel.ordering import in_order

CONNECT_SECONDS = 5


def on_cluster(
    function: Callable[[Any], Any], items: Iterable[Any], address: str, ahead: int
) -> Iterator[Any]:
    """`ahead` tasks wait for each thread. The cluster may start its workers only once they do."""
    try:
        import distributed
    except ImportError as error:
        raise TmsegError("--scheduler needs Dask: pip install dask distributed") from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TmsegError(f"{address}: no Dask scheduler answers: {error}") from error
    try:
        _check_workers(client, address)
        # As a task, the function and its model are sent once and survive a worker's death.
        sent = client.submit(_unbox, _Box(function), pure=False)
        caller = tmseg.__version__, Image.MAX_IMAGE_PIXELS
        yield from in_order(
            lambda item: client.submit(_call, sent, _Box(item), *caller, pure=False),
            items,
            lambda: ahead * max(sum(client.nthreads().values()), 1),
            partial(_result, client, address),
        )
    except distributed.KilledWorker as error:
        raise TmsegError(f"{address}: one image killed several workers in turn") from error
    except Exception as error:
        lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
        if isinstance(error, TmsegError) or (client.status == "running" and not lost):
            raise
        raise TmsegError(f"{address}: the Dask scheduler is gone; {_RESUME}") from error
    finally:
        with suppress(OSError):
            client.close(timeout=CONNECT_SECONDS)


_RESUME = "--resume finishes a run into a folder"


def _patience() -> float:
    """Seconds to wait for a worker: by default, long enough to start or restart a local one."""
    wait = Option("wait", type=float, low=0)
    try:
        return wait.checked(os.environ.get("TMSEG_WORKER_WAIT", 30))
    except SettingError as error:
        raise SettingError("TMSEG_WORKER_WAIT must be a number of seconds") from error


def _check_workers(client: Any, address: str) -> None:
    demand = client.submit(int, pure=False)  # Some clusters start a worker only for a task.
    try:
        client.wait_for_workers(1, timeout=_patience())
    except TimeoutError as error:
        raise TmsegError(
            f"{address}: the Dask scheduler has no workers; if they take longer than "
            f"{_patience():g} seconds to start, set TMSEG_WORKER_WAIT"
        ) from error
    finally:
        demand.release()
    # Asked with the standard library: a worker that cannot import what it is sent never answers.
    for worker, found in client.run(resolve_name, "tmseg:__version__", on_error="return").items():
        if isinstance(found, ImportError):
            raise TmsegError(f"{worker}: tmseg is not installed on this Dask worker")
        if isinstance(found, str):
            _check_version(found, tmseg.__version__, worker)


def _check_version(found: str, wanted: str, worker: str) -> None:
    if found != wanted:
        raise TmsegError(f"{worker}: this Dask worker has tmseg {found}, not {wanted}")


def _result(client: Any, address: str, future: Any) -> Any:
    """Dask itself would wait for ever for a new worker."""
    last_seen = time.monotonic()
    while time.monotonic() - last_seen < _patience():
        with suppress(TimeoutError):
            return future.result(timeout=2)
        if client.nthreads():
            last_seen = time.monotonic()
    raise TmsegError(f"{address}: the last Dask worker is gone; {_RESUME}")


class _Box:
    """Keeps Dask from reading a value as a graph of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unbox(box: _Box) -> Any:
    return box.value


def _call(function: Callable[[Any], Any], box: _Box, version: str, most_pixels: int | None) -> Any:
    _check_version(tmseg.__version__, version, "a worker that joined later")
    Image.MAX_IMAGE_PIXELS = most_pixels  # The caller's limit holds, not this worker's.
    with one_thread():
        return function(box.value)
