"""Running what the page's Finish buttons start: one job at a time, in the background."""

import threading
from collections.abc import Callable

from tmseg.core.errors import TmsegError
from tmseg.paint.teaching import CancelledError, Progress


class Jobs:
    """`state` tells the page of the job that is running, or of how the last one failed."""

    def __init__(self) -> None:
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        self.state: dict[str, object] = {"running": None}

    def start(self, name: str, job: Callable[[Progress], None]) -> None:
        """Start a job, unless one is running."""
        with self._lock:
            if not self.state["running"]:
                self._cancelled.clear()
                self.state = {"running": name}
                threading.Thread(target=self._run, args=[job], daemon=True).start()

    def cancel(self) -> None:
        """Stop the job when it next reports its progress."""
        self._cancelled.set()

    def forget_failure(self) -> None:
        """Stop telling of the last job's failure, whose cause an edit may have removed."""
        self.state.pop("failure", None)

    def _progress(self, share: float) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self.state = self.state | {"progress": share}

    def _run(self, job: Callable[[Progress], None]) -> None:
        failure = "That failed. The terminal says why."
        try:
            job(self._progress)
            failure = ""
        except CancelledError:
            failure = "Cancelled. No model was saved."
        except (TmsegError, OSError) as error:
            failure = getattr(error, "message", str(error))
        finally:
            self.state = {"running": None, "failure": failure}
