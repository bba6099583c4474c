"""A cache of bounded size for the server's threads."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Recent:
    """Keeps the `room` values that were last used.

    Unlike with `lru_cache`, a thread that wants a value that another is making waits for it.
    """

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._slots: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The value that is kept under the key, or else what `make` returns."""
        with self._lock:
            making, made = self._slots[key] = self._slots.pop(key, (threading.Lock(), []))
            if len(self._slots) > self._room:
                del self._slots[next(iter(self._slots))]
        with making:
            if not made:
                made.append(make())
        return made[0]

    def put(self, key: Hashable, value: Value) -> Value:
        """Keep a value in place of any other under the key, and return it."""
        with self._lock:
            self._slots.pop(key, None)
        return self.get(key, lambda: value)
