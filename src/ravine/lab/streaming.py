"""Long work in short turns, with no threads: a request takes it further, and gets it so far."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

TURN_SECONDS = 0.05
Work = Iterator[Any]
"""Yields its result so far, every few milliseconds. What it has yielded, it leaves unchanged."""


class _Task:
    def __init__(self, start: Callable[[], Work]) -> None:
        self._start, self._work, self._lock = start, start(), Lock()
        self.result: Any = None
        self.done = False

    def advance(self) -> None:
        with self._lock, np.errstate(all="ignore"):
            try:
                self.result = next(self._work)
            except StopIteration:
                self.done = True
            except BaseException:
                self._work = self._start()  # Or it would pass for finished.
                raise


class Tasks:
    """The latest work of each kind, finished or not. What is dropped starts again if asked for."""

    def __init__(self) -> None:
        self._kept: dict[str, dict[Any, _Task]] = {}
        self._latest: dict[str, dict[Any, _Task]] = {}
        self._lock = Lock()

    def latest(self, kind: str, makers: Mapping[Any, Callable[[], Any]]) -> list[Any]:
        """Large results, kept until others are asked for. A second caller waits for the first."""

        def work(make: Callable[[], Any]) -> Work:
            yield make()

        with self._lock:
            kept = self._latest.get(kind, {})
            tasks = {k: kept.get(k) or _Task(partial(work, make)) for k, make in makers.items()}
            self._latest[kind] = tasks
        for task in tasks.values():
            task.advance()
        return [task.result for task in tasks.values()]

    def forget(self, kind: str) -> None:
        self._latest.pop(kind, None)

    def find(self, kind: str, works: Mapping[Any, Callable[[], Work]]) -> list[_Task]:
        with self._lock:
            kept = self._kept.setdefault(kind, {})
            for key, start in works.items():
                kept[key] = kept.pop(key) if key in kept else _Task(start)
            for key in list(kept)[: -6 * len(works)]:
                del kept[key]
            return [kept[key] for key in works]


@dataclass
class Turn:
    """One request's time."""

    tasks: Tasks = field(default_factory=Tasks)
    seconds: float = math.inf
    ran_out: bool = False

    def results(
        self,
        kind: str,
        works: Mapping[str, Callable[[], Work]],
        progress: Callable[[int, int], None],
    ) -> list[Any]:
        """Each work's result so far. Equal keys stand for the same work."""
        tasks, ends = self.tasks.find(kind, works), time.monotonic() + self.seconds
        while (going := [task for task in tasks if not task.done]) and not self.ran_out:
            progress(len(tasks) - len(going), len(tasks))
            for task in going:
                task.advance()
            self.ran_out = time.monotonic() > ends and not all(task.done for task in tasks)
        return [task.result for task in tasks]
