"""Share work among the processor's cores, where compiled code lets go of the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from threading import Event
from typing import TypeVar

from ravine.program import llvm

Item = TypeVar("Item")
Result = TypeVar("Result")


def count(compiled: bool) -> int:
    """A user's own functions stay on the user's thread."""
    if not (compiled and llvm.AVAILABLE):
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else os.cpu_count() or 1


def share(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, over: Event | None = None
) -> list[Result]:
    """`over` is set after an error or Ctrl-C too, so that the work under way can stop."""
    if min(threads, len(items)) < 2:
        return [*map(work, items)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(work, items))
        finally:
            if over:
                over.set()
