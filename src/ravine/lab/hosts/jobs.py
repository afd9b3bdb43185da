"""Requests answered on threads, for the hosts that have them: the server and the widget."""

import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import ClassVar

from ravine.engine.work import Work
from ravine.lab.model.wire import Reply
from ravine.lab.views.registry import SLOW
from ravine.lab.workbench import Workbench

# Slow work has a queue of its own. So a slider never waits behind it, and most of what is
# abandoned is dropped before it starts to compile, which cannot be interrupted.
_QUICK_THREADS = ThreadPoolExecutor(4, "ravine-lab")
_SLOW_THREADS = ThreadPoolExecutor(2, "ravine-lab-slow")
# It also stands aside for quick work, though not for ever: a user's function may never return.
_LONGEST_WAIT = 0.1
# After a slider's answer, the page needs the processor, and the slider is likely to move again.
_DRAWING_SECONDS = 0.08
_TURN_SECONDS = 0.3


class Job:
    _quick: ClassVar[set[Future[Reply]]] = set()
    _slid_at = 0.0

    def __init__(self, workbench: Workbench, kind: str, body: str | bytes) -> None:
        self._kind, self._abandoned, self._began = kind, False, time.monotonic()
        threads = _SLOW_THREADS if kind in SLOW else _QUICK_THREADS
        self.reply = threads.submit(self._work, workbench.replying(kind, body))
        if kind not in SLOW:
            Job._quick.add(self.reply)
            self.reply.add_done_callback(Job._quick.discard)
        if kind == "runs":
            Job._slid_at = self._began

    def abandon(self) -> None:
        self._abandoned = True
        self.reply.cancel()

    def _work(self, replying: Work[Reply | None]) -> Reply:
        while True:
            if self._kind in SLOW:
                self._stand_aside()
            if self._abandoned:
                raise CancelledError
            if reply := next(replying):
                return reply

    def _stand_aside(self) -> None:
        if Job._quick:
            wait(Job._quick.copy(), _LONGEST_WAIT)
        while not self._abandoned and Job._slid_at > self._began:
            if (left := Job._slid_at + _DRAWING_SECONDS - time.monotonic()) <= 0:
                return
            time.sleep(left)


class JobInTurns:
    """A request that is worked on only when its caller asks, on the caller's own thread.

    It is for a loss that borrows the user's objects. On another thread it would change a model, and
    the random generators, under a cell that is using them.
    """

    def __init__(self, workbench: Workbench, kind: str, body: str | bytes) -> None:
        self._replying = workbench.replying(kind, body)
        self.reply: Future[Reply] = Future()

    def abandon(self) -> None:
        self.reply.cancel()

    def take_turn(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        try:
            while not self.reply.done() and time.monotonic() < deadline:
                if reply := next(self._replying):
                    self.reply.set_result(reply)
        except BaseException as error:  # After Ctrl-C too, the page is owed a reply.
            self.reply.set_exception(error)
