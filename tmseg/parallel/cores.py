"""How many cores there are, and how many of them one image may use."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from tmseg.parallel.ordering import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")
_spare = ContextVar("spare cores", default=1)


def available_cores() -> int:
    """Cores this process may use, after affinity, a container's quota and `make -j`."""
    from joblib import cpu_count

    make_jobs = re.search(r"(?:^|\s)-j(\d*)", os.environ.get("MAKEFLAGS", ""))
    if make_jobs is None:
        return cpu_count()
    return max(1, cpu_count() // int(make_jobs[1])) if make_jobs[1] else 1


def spare_cores() -> int:
    """The cores that the running task may use: more than one if there are few images."""
    return _spare.get()


def with_cores(cores: int, function: Callable[[Item], Result], item: Item) -> Result:
    token = _spare.set(cores)
    try:
        return function(item)
    finally:
        _spare.reset(token)


def side_by_side(
    function: Callable[[Item], Result], parts: Iterable[Item], most: int | None = None
) -> Iterator[Result]:
    """`function` of the parts of one image, in order, on the spare cores or `most` of them."""
    cores = min(spare_cores(), most or spare_cores())
    if cores == 1:
        yield from map(function, parts)
        return
    with ThreadPoolExecutor(cores) as pool:
        yield from in_order(lambda part: pool.submit(function, part), parts, cores)
