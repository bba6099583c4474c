"""The page's one button: `learn` on the folder of masks, in the background."""

import threading
from collections.abc import Callable
from typing import Any

from tmseg.core.errors import TmsegError

# Is told the share of the work that is done, and raises to stop it.
Progress = Callable[[float], None]


class _Cancelled(Exception):
    pass


class Training:
    """`learn` saves a model, and returns what the page is to show of it."""

    def __init__(
        self, learn: Callable[[Progress], dict[str, Any]], stamp: Callable[[], str]
    ) -> None:
        self._learn, self._lock, self._cancelled = learn, threading.Lock(), threading.Event()
        self._stamp, self._state = stamp, dict[str, Any](running=False)

    def state(self) -> dict[str, Any]:
        """What the page shows. `outdated` is whether the masks have changed since training."""
        state = self._state
        return state | {"outdated": "stamp" in state and state["stamp"] != self._stamp()}

    def start(self) -> None:
        with self._lock:
            if not self._state["running"]:
                self._cancelled.clear()
                self._state = {"running": True, "message": "Reading the images…"}
                threading.Thread(target=self._run, daemon=True).start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _progress(self, share: float) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        if share:
            self._state = {"running": True, "progress": share, "message": "Training…"}

    def _run(self) -> None:
        outcome = {"message": "Training failed. The terminal says why."}
        try:
            outcome = self._learn(self._progress)
        except _Cancelled:
            outcome = {"message": "Cancelled. No model was saved."}
        except (TmsegError, OSError) as error:
            outcome = {"message": getattr(error, "message", str(error))}
        finally:
            self._state = {"running": False} | outcome
