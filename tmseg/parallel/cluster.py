"""Tasks on a Dask cluster."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

import tmseg
from tmseg.core.errors import TmsegError
from tmseg.core.runtime import one_thread
from tmseg.parallel.ordering import in_order

CONNECT_SECONDS = 5
# Long enough for a worker that died to be restarted.
WORKER_SECONDS = 20


def on_cluster(function: Callable[[Any], Any], items: Iterable[Any], address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError as error:
        raise TmsegError(
            "--scheduler needs the extra 'cluster': "
            'in tmseg\'s source folder, run pip install ".[cluster]"'
        ) from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TmsegError(f"{address}: no Dask scheduler answers: {error}") from error
    try:
        _check_workers(client, address)
        # As a task, the function and its model are sent once and survive a worker's death.
        sent = client.submit(_unbox, _Box(function), pure=False)
        yield from in_order(
            lambda item: client.submit(_call, sent, _Box(item), tmseg.__version__, pure=False),
            items,
            6 * sum(client.nthreads().values()),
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


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        raise TmsegError(f"{address}: the Dask scheduler has no workers") from error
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
    while time.monotonic() - last_seen < WORKER_SECONDS:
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


def _call(function: Callable[[Any], Any], box: _Box, version: str) -> Any:
    _check_version(tmseg.__version__, version, "a worker that joined later")
    with one_thread():
        return function(box.value)
