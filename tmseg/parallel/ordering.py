"""Futures to results in order, with only a few under way."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import methodcaller
from typing import Any


def in_order(
    submit: Callable[[Any], Any],
    items: Iterable[Any],
    ahead: int | Callable[[], int],
    wait: Callable[[Any], Any] = methodcaller("result"),
) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > (ahead() if callable(ahead) else ahead):
                yield wait(pending.popleft())
        while pending:
            yield wait(pending.popleft())
    finally:
        for future in pending:
            future.cancel()
