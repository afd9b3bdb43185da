"""The states of one run at some of its steps, and the keeping of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ravine.objectives.objective import Floats

Numbers = NDArray[Any]
"""float64, or Fraction objects in an exact run."""
Steps = NDArray[np.int64]


class Rows(dict[str, Numbers]):
    """Arrays by name, each with a row for every entry of `rows["steps"]`.

    The row of step k has the state after k updates. Every `Descent` gives `positions`. All but
    `TableDescent` also give `velocities`, the `lookaheads` and `gradients` of the next update, and
    `momenta` if their schedule follows restarts. `ArrayDescent` gives the `gradient_calls` and
    `loss_calls` so far, and `walk` adds those for the others, whose rules are traced. It also adds
    `losses` and any other measurements.
    """

    @property
    def count(self) -> int:
        return len(self["steps"])

    def take(self, which: slice | Numbers) -> "Rows":
        return Rows({name: array[which] for name, array in self.items()})

    def only(self, *names: str) -> "Rows":
        return Rows({name: self[name] for name in ("steps", *names) if name in self})


class Recording:
    """Collects rows as they come. It keeps those of the `wanted` steps, and always the latest."""

    def __init__(self, steps: int, wanted: Steps | None = None) -> None:
        """By default it keeps every step."""
        self._wanted = wanted
        self._room = steps + 1 if wanted is None else len(wanted) + 1
        self._arrays = Rows()
        self._count = 0
        self._latest_is_unwanted = False

    def add(self, rows: Rows) -> None:
        if not rows.count:
            return
        if self._latest_is_unwanted:
            self._count -= 1
        if self._wanted is not None:
            kept = np.isin(rows["steps"], self._wanted)
            self._latest_is_unwanted = not kept[-1]
            kept[-1] = True
            rows = rows.take(kept)
        for name, array in rows.items():
            if name not in self._arrays:
                self._arrays[name] = np.empty((self._room, *array.shape[1:]), array.dtype)
            self._arrays[name][self._count : self._count + rows.count] = array
        self._count += rows.count

    @property
    def rows(self) -> Rows:
        """Views. Only the latest row, if it is not a wanted one, is ever overwritten."""
        return self._arrays.take(slice(self._count))


def as_floats(numbers: Numbers) -> Floats:
    """Fractions beyond floating point's range become infinite."""
    if numbers.dtype != object:
        return numbers
    largest = np.finfo(float).max.item()
    bounded = [math.inf * (1 if n > 0 else -1) if abs(n) > largest else n for n in numbers.flat]
    return np.array(bounded, dtype=float).reshape(numbers.shape)
