"""One ordered map over threads or a Dask cluster."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from numbers import Integral
from typing import Any, TypeVar

from tmseg.errors import SettingError, TmsegError
from tmseg.runtime import one_thread

Item = TypeVar("Item")
Result = TypeVar("Result")
CONNECT_SECONDS = 5
# How many threads the running task may use: all of them, if it is the only task.
TASK_THREADS = ContextVar("task_threads", default=1)


def available_cores() -> int:
    """Cores this process may use, after affinity, a container's quota and `make -j`."""
    from joblib import cpu_count

    make_jobs = re.search(r"(?:^|\s)-j(\d*)", os.environ.get("MAKEFLAGS", ""))
    if make_jobs is None:
        return cpu_count()
    return max(1, cpu_count() // int(make_jobs[1])) if make_jobs[1] else 1


@dataclass
class Workers:
    """Where work runs: on `jobs` threads (default: every core), or on a Dask scheduler's workers.

    The heavy loops release the GIL. Unlike processes, threads start at once, share one copy of
    the models, and cannot outlive a killed command. Results never depend on these settings.
    """

    jobs: int | None = None
    scheduler: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if not (self.jobs is None or (isinstance(self.jobs, Integral) and 1 <= self.jobs <= 1024)):
            raise SettingError(f"--jobs must be from 1 to 1024, not {self.jobs!r}")

    @cached_property
    def threads(self) -> int:
        return self.jobs or available_cores()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        total: int,
        label: str,
        local: bool = False,
    ) -> Iterator[Result]:
        """Results in the items' order, with only a few items in memory at a time.

        `local` keeps the work in this process, for a function or items that cannot be pickled.
        """
        if self.scheduler and total and not local:
            results = self._on_cluster(function, items)
        elif total == 1 or self.threads == 1:
            results = map(partial(_with_threads, self.threads, function), items)
        else:
            results = _in_order(lambda item: self._pool.submit(function, item), items, self.threads)
        return iter(self.track(results, total, label))

    def gather(self, function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
        """One step of an iterative fit, on this machine's threads, the calling one included."""
        if self.threads == 1:
            return [function(item) for item in items]

        def run(share: list[Item]) -> list[Result]:
            return [function(item) for item in share]

        step = -(-len(items) // self.threads)
        others = [
            self._pool.submit(run, items[i : i + step]) for i in range(step, len(items), step)
        ]
        return run(items[:step]) + [result for other in others for result in other.result()]

    def track(self, items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
        """The same items, behind a progress bar if one is wanted."""
        if not self.progress:
            return items
        from tqdm import tqdm

        return tqdm(items, total=total, desc=label, leave=False, delay=0.3)

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads)

    def _on_cluster(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        try:
            import distributed
        except ImportError as error:
            raise TmsegError(
                "--scheduler needs the extra 'cluster': "
                'in tmseg\'s source folder, run pip install ".[cluster]"'
            ) from error
        try:
            client = distributed.Client(
                self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise TmsegError(f"{self.scheduler}: no Dask scheduler answers: {error}") from error
        with client:
            try:
                client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
            except TimeoutError as error:
                raise TmsegError(f"{self.scheduler}: the Dask scheduler has no workers") from error
            # A worker that cannot import a function it is sent never answers.
            for worker, package in client.run(find_spec, "tmseg", on_error="ignore").items():
                if package is None:
                    raise TmsegError(f"{worker}: tmseg is not installed on this Dask worker")
            # As a task, the function and its model are sent once and survive a worker's death.
            sent = client.submit(_unbox, _Box(function), pure=False)
            try:
                yield from _in_order(
                    lambda item: client.submit(_call, sent, _Box(item), pure=False),
                    items,
                    2 * sum(client.nthreads().values()),
                )
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise TmsegError(f"{self.scheduler}: the cluster failed: {error}") from error


def _with_threads(threads: int, function: Callable[[Item], Result], item: Item) -> Result:
    before = TASK_THREADS.set(threads)
    try:
        return function(item)
    finally:
        TASK_THREADS.reset(before)


class _Box:
    """Keeps Dask from reading a value as a graph of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unbox(box: _Box) -> Any:
    return box.value


def _call(function: Callable[[Any], Any], box: _Box) -> Any:
    with one_thread():
        return function(box.value)


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], width: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > 3 * width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
