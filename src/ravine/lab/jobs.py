"""Requests answered on threads, for the hosts that have them: the server and the widget."""

from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait

from ravine.lab.views import SLOW
from ravine.lab.workbench import Workbench

# Slow work has a queue of its own. So a slider never waits behind it, and most of what is
# abandoned is dropped before it starts to compile, which cannot be interrupted.
_QUICK_THREADS = ThreadPoolExecutor(4, "ravine-lab")
_SLOW_THREADS = ThreadPoolExecutor(2, "ravine-lab-slow")
_QUICK_REPLIES: set[Future[tuple[bool, str]]] = set()
# Slow work stands aside for quick work, but not for ever: a user's function may never return.
_STANDING_ASIDE_SECONDS = 0.1


class Job:
    def __init__(self, workbench: Workbench, kind: str, body: str | bytes) -> None:
        self._abandoned, self._slow = False, kind in SLOW
        threads = _SLOW_THREADS if self._slow else _QUICK_THREADS
        self.reply = threads.submit(workbench.reply, kind, body, self._go_on)
        if not self._slow:
            _QUICK_REPLIES.add(self.reply)
            self.reply.add_done_callback(_QUICK_REPLIES.discard)

    def abandon(self) -> None:
        self._abandoned = True
        self.reply.cancel()

    def _go_on(self, *_: int) -> None:
        if self._slow and _QUICK_REPLIES:
            wait(_QUICK_REPLIES.copy(), _STANDING_ASIDE_SECONDS)
        if self._abandoned:
            raise CancelledError
