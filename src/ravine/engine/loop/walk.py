"""Take one run through its steps a piece at a time, measure it, and stop it where it ends."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ravine.engine import threads
from ravine.engine.loop.descent import Descent
from ravine.engine.loop.rows import Numbers, Rows, Steps
from ravine.objectives.objective import Mask
from ravine.program.symbols import Value, total

Measure = Callable[[Rows], dict[str, Numbers]]
"""Gives the `losses` of these rows, and whatever else is wanted of them."""


def can_go_on(loss: Value, next_x: Value) -> Value:
    """A run stops at the first position whose loss is not finite, or that leads to no finite one.

    This tests one step of many runs, as arrays or symbols. `walk` makes the same test on the rows
    of one run.
    """
    return np.isfinite(loss + total(next_x, next_x))


def walk(
    descent: Descent,
    pieces: Iterable[Steps],
    measure: Measure,
    is_done: Callable[[Rows], Mask] | None = None,
) -> Iterator[Rows]:
    """The measured rows of each piece of steps, until the run stops or `is_done`.

    A row whose loss is not finite is still given, since it shows where things went wrong.
    """
    with descent.rule.watched():
        for steps in pieces:
            threads.stop_if_abandoned()
            with np.errstate(all="ignore"):
                rows = descent.rows(steps)
                has_position = np.asarray(_is_finite(rows["positions"]).all(axis=1))
                rows = rows.take(slice(_count_until(~has_position)))
                if not rows.count:
                    return
                rows.setdefault("gradient_calls", rows["steps"])
                rows.setdefault("loss_calls", np.zeros_like(rows["steps"]))
                rows.update(measure(rows))
                is_last = ~_is_finite(rows["losses"])
                if is_done:
                    is_last |= is_done(rows)
            yield rows.take(slice(_count_until(is_last) + 1))
            if is_last.any() or rows.count < len(steps):
                return


def in_pieces(last_step: int, length: int) -> Iterator[Steps]:
    """Every step from 0 to the last, so many at a time."""
    for first in range(0, last_step + 1, length):
        yield np.arange(first, min(first + length, last_step + 1))


def _is_finite(numbers: Numbers) -> Mask:
    """Of fractions too, which `np.isfinite` does not take."""
    return np.abs(numbers) < math.inf


def _count_until(holds: Mask) -> int:
    return int(holds.argmax()) if holds.any() else len(holds)
