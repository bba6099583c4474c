"""Where a stage's work runs."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import Any, TypeVar

from tmseg.core.errors import SettingError
from tmseg.core.records import unchanged
from tmseg.parallel.cores import available_cores, with_cores
from tmseg.parallel.ordering import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Workers:
    """`jobs` threads (default: every core), or a Dask scheduler's workers.

    With `processes`, which the command sets, a long run of short tasks moves from threads to as
    many processes, unless `TMSEG_WORKERS` names one of the two. No result depends on this.
    """

    jobs: int | None = None
    scheduler: str | None = None
    progress: bool = False
    processes: bool = False
    ahead: int = 3  # Tasks under way for each thread. With 0, one task at a time has every core.

    def __post_init__(self) -> None:
        if not (self.jobs is None or (isinstance(self.jobs, Integral) and 1 <= self.jobs <= 1024)):
            raise SettingError(f"--jobs must be from 1 to 1024, not {self.jobs!r}")

    @cached_property
    def threads(self) -> int:
        return self.jobs or available_cores()

    def one_by_one(self) -> "Workers":
        """These workers, for tasks that run here one at a time and share out their own work."""
        return replace(self, scheduler=None, ahead=0)

    def map(
        self,
        function: Callable[[Any], Result],
        items: Iterable[Item],
        total: int,
        label: str,
        local: bool = False,
        read: Callable[[Any], Any] = unchanged,
    ) -> Iterator[Result]:
        """`function(read(item))` in the items' order, with only a few in memory at a time.

        `read` does the I/O. It runs in the calling thread, or else in a forked worker. So it must
        not use a file that is already open, whose position such workers share.
        `local` keeps the work in this process, for a function or items that cannot be pickled.
        """
        kind = _chosen_kind() if self.processes and not local else "threads"
        if self.scheduler and total and not local:
            from tmseg.parallel.cluster import on_cluster

            results = on_cluster(function, map(read, items), self.scheduler, 2 * self.ahead)
        elif total <= 1 or self.threads == 1 or not self.ahead:
            results = map(partial(with_cores, self.threads, function), map(read, items))
        elif kind == "processes":
            from tmseg.parallel.processes import on_processes

            results = on_processes(function, items, self.threads, read)
        elif kind is None and total > 4 * self.threads:
            results = self._threads_then_processes(function, iter(items), total, read)
        else:
            spare = -(-self.threads // total)
            results = self._on_threads(partial(with_cores, spare, function), map(read, items))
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

    def _on_threads(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        return in_order(
            lambda item: self._pool.submit(function, item), items, self.ahead * self.threads
        )

    def _threads_then_processes(
        self, function: Callable[[Item], Result], items: Iterator[Item], total: int, read: Callable
    ) -> Iterator[Result]:
        """The first few tasks load the kernels, and show how long a task takes."""
        from tmseg.parallel.processes import on_processes, pay_off

        def timed(item: Item) -> Result:
            start = time.thread_time()
            result = function(item)
            seconds.append(time.thread_time() - start)
            return result

        seconds: list[float] = []
        yield from self._on_threads(timed, map(read, islice(items, 2 * self.threads)))
        if pay_off(min(seconds), total - len(seconds)):
            yield from on_processes(function, items, self.threads, read)
        else:
            yield from self._on_threads(function, map(read, items))


def _chosen_kind() -> str | None:
    kind = os.environ.get("TMSEG_WORKERS") or None
    if kind not in (None, "threads", "processes"):
        raise SettingError(f"TMSEG_WORKERS must be threads or processes, not '{kind}'")
    return kind
