"""Requests answered on threads, for the hosts that have them: the server and the widget."""

from concurrent.futures import CancelledError, ThreadPoolExecutor

from ravine.lab.views import SLOW
from ravine.lab.workbench import Workbench

# Slow work has a queue of its own. So a slider never waits behind it, and most of what is
# abandoned is dropped before it starts to compile, which cannot be interrupted.
_QUICK_THREADS = ThreadPoolExecutor(4, "ravine-lab")
_SLOW_THREADS = ThreadPoolExecutor(2, "ravine-lab-slow")


class Job:
    def __init__(self, workbench: Workbench, kind: str, body: str | bytes) -> None:
        self._abandoned = False
        threads = _SLOW_THREADS if kind in SLOW else _QUICK_THREADS
        self.reply = threads.submit(workbench.reply, kind, body, self._go_on)

    def abandon(self) -> None:
        self._abandoned = True
        self.reply.cancel()

    def _go_on(self, *_: int) -> None:
        if self._abandoned:
            raise CancelledError
