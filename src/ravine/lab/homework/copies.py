"""Tells a rule that finds the minimum from one that was told where it is.

A rule that has met a goal is tried on copies of the problem, in which such knowledge is no help.
Rounding differs there, and a chaotic path magnifies that, so no copy must meet the goal itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ravine.engine.problem import Problem
from ravine.lab.homework.effort import Effort, MeteredDescent
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.rules.calling import Oracle

_NUDGES = (0.037, 0.11, 0.31, 0.83)
"""As shares of the way that is left. None is round, so that no even stride makes up for it."""
_NUDGES_TRIED = 2
_MOST_OF_THE_WAY = 0.9
_SPARE_UPDATES = 3
"""After a push, a rule has these, and twice the time that the second half of its way took."""
_UPDATES_BELOW = 3


def fields_of(problem: Problem) -> dict[str, Any]:
    return {field.name: getattr(problem, field.name) for field in fields(Problem)}


@dataclass(frozen=True, eq=False)
class Disguised(Problem):
    """The same problem, mirrored, with its coordinates in another order, and moved."""

    @cached_property
    def _shift(self) -> Floats:
        size = max(1, np.abs(self.start).max())
        return np.resize([1.7 * size, -2.9 * size, 2.3 * size], (self.dimension, 1))

    def disguised(self, x: Floats) -> Floats:
        return self._shift - np.roll(x, 1, axis=0)

    def revealed(self, x: Floats) -> Floats:
        return np.roll(self._shift - x, -1, axis=0)

    def oracles(self) -> Iterator[Oracle]:
        return map(self._behind_disguise, super().oracles())

    def _behind_disguise(self, oracle: Oracle) -> Oracle:
        return Oracle(
            lambda x: -np.roll(oracle.gradients(self.revealed(x)), 1, axis=0),
            lambda x: oracle.values(self.revealed(x)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Pushed(Problem):
    """From this step on, a rule is really at x + push. It can tell so only from the loss, and not
    from a position that it has kept."""

    step: int
    push: Floats

    def oracles(self) -> Iterator[Oracle]:
        oracles = super().oracles()
        yield from islice(oracles, self.step)
        yield from map(self._after_push, oracles)

    def _after_push(self, oracle: Oracle) -> Oracle:
        return Oracle(
            lambda x: oracle.gradients(x + self.push), lambda x: oracle.values(x + self.push)
        )


@dataclass(frozen=True)
class Success:
    """A rule's run, up to the update from which its loss stays below the goal."""

    problem: Problem
    rule: Rule
    positions: Floats
    """A column for the start, and for each update."""
    below: float
    effort: Effort

    @property
    def updates(self) -> int:
        return int(self.positions.shape[1] - 1)

    def holds_when_moved(self, within: int) -> bool:
        """Whether it needs to know neither where the origin is, nor which axis is which."""
        copy = Disguised(**fields_of(self.problem))
        return self._moves_alike(copy) or self._arrives_in(copy, within)

    def _moves_alike(self, copy: Disguised) -> bool:
        """It is put back on its path before each update, so that rounding cannot build up."""
        descent = MeteredDescent(copy, self.rule, self.effort)
        path = copy.disguised(self.positions)
        rounding = 1e-13 * np.abs(path).max()
        for step in range(self.updates):
            before, after = path[:, [step]], path[:, [step + 1]]
            descent.x = before
            missed_by = np.abs(descent.update().x - after).max()
            if not missed_by <= 1e-5 * np.abs(after - before).max() + rounding:
                return False
        return True

    def _arrives_in(self, copy: Disguised, within: int) -> bool:
        """For a rule that looks at x, as with weight decay, but does not owe its success to it."""
        descent = MeteredDescent(copy, self.rule, self.effort)
        descent.x = copy.disguised(self.positions[:, :1])
        while descent.step < within and np.isfinite(descent.x).all():
            descent.update()
        return self._is_below(copy.revealed(descent.x))

    def holds_when_nudged(self) -> bool:
        """Whether it makes up for a push. A rule that walks off known distances misses by as much.

        An honest run may owe something to luck, so any one push will do, and that may come late.
        """
        distances = np.abs(self.positions - self.positions[:, -1:]).max(axis=0)
        half_way = int(np.flatnonzero(distances >= distances[0] / 2)[-1])
        if half_way == self.updates or not self._pushes(half_way):
            return True
        gains = -np.diff(distances)
        leap = half_way + int(gains[half_way:].argmax())
        if self._is_blind(leap):
            if gains[leap] > _MOST_OF_THE_WAY * distances[0]:
                return False
            moments = [half_way, 0]
        else:
            moments = [half_way, (leap + 1 + self.updates) // 2, 0]
        deadline = 2 * self.updates - half_way + _SPARE_UPDATES
        return any(
            self._recovers(step, push, deadline)
            for step in dict.fromkeys(moments)
            for push in self._pushes(step)
        )

    def _pushes(self, step: int) -> list[Floats]:
        """Back and forward along the way that is left, and too large for the goal to forgive."""
        end = self.positions[:, -1:]
        way = self.positions[:, [step]] - end
        pushes = []
        for sign in (1, -1):
            sized = [sign * share * way for share in _NUDGES]
            pushes += [push for push in sized if not self._is_below(end + push)][:_NUDGES_TRIED]
        return pushes

    def _is_blind(self, step: int) -> bool:
        """Whether this update makes about the same move from a place nearby."""
        push = _NUDGES[0] * (self.positions[:, [step]] - self.positions[:, -1:])
        after = next(self._after_push(step, push, last=step + 1), np.nan)
        change = after - push - self.positions[:, [step + 1]]
        return bool(np.abs(change).max() < 0.1 * np.abs(push).max())

    def _recovers(self, step: int, push: Floats, deadline: int) -> bool:
        """It must stay below for a few updates, and not just pass through."""
        streak = 0
        for x in self._after_push(step, push, last=deadline + _UPDATES_BELOW - 1):
            streak = streak + 1 if self._is_below(x) else 0
            if streak == _UPDATES_BELOW:
                return True
        return False

    def _after_push(self, step: int, push: Floats, last: int) -> Iterator[Floats]:
        """The position after each update that follows the push."""
        pushed = Pushed(**fields_of(self.problem), step=step, push=push)
        descent = MeteredDescent(pushed, self.rule, self.effort)
        while descent.step < last and np.isfinite(descent.x).all():
            x = descent.update().x
            if descent.step > step:
                yield x + push

    def _is_below(self, x: Floats) -> bool:
        with np.errstate(all="ignore"):
            return bool(self.problem.objective.values(x)[0] < self.below)
