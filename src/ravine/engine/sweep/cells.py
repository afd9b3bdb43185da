"""Take a batch of grid cells through all their steps, compiled or with NumPy."""

from collections.abc import Callable, Iterator
from itertools import tee

import numpy as np

from ravine.engine.outcome import Endings, cycle_window
from ravine.engine.problem import Problem
from ravine.engine.sweep.blocks import (
    LANES,
    LR,
    MOMENTUM,
    NEAREST,
    REACHED,
    SETTLED,
    STOPPED,
    STRIDE,
    X,
    advance_blocks,
)
from ravine.engine.sweep.kernel import Kernel, compile_kernel, cost
from ravine.engine.trace import initial_values, trace
from ravine.objectives import Formula
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.rules.step import advance

# Past this, compiling takes longer than it is likely to save.
_MAX_COMPILED_COST = 1500
# Time passes in segments, so that noise takes bounded memory, and progress and Ctrl-C get a turn.
_SEGMENT = 2048


def _segments(problem: Problem) -> Iterator[tuple[int, Floats, bool]]:
    """The first step, a row of noise for each step, and whether this is the cycle window."""
    window = cycle_window(problem.steps)
    before = problem.steps - window
    size = max(1, min(_SEGMENT, 2**20 // problem.dimension))

    def spans() -> Iterator[tuple[int, int]]:
        yield from ((first, min(size, before - first)) for first in range(0, before, size))
        yield before, window

    firsts, sizes = tee(spans())
    for (first, _), noise in zip(firsts, problem.noise_chunks(n for _, n in sizes), strict=True):
        yield first, noise, first == before


def _scratch(size: int) -> Floats:
    """Two buffers that start on a cache line, so that no vector straddles two."""
    spare = np.empty(2 * size + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: 2 * size].reshape(2, size)


class Cells:
    """Runs batches of cells. Their table has the rows of a block, and a column for each cell."""

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self.problem, self.rule = problem, rule
        self.initial = np.array([*problem.start, *initial_values(rule, problem.dimension)])
        self.target = np.nan if problem.target is None else problem.target
        self.settings = np.array([self.target])
        self.kernel: Kernel | None = None
        if isinstance(formula := problem.objective, Formula):
            program = trace(formula.symbolic, rule).with_loss
            if cost(program) <= _MAX_COMPILED_COST:
                self.kernel = compile_kernel(program, problem.dimension)
                self.settings = np.append(self.target, formula.parameter_values)

    @np.errstate(all="ignore")
    def run(
        self, lr: Floats, momentum: Floats, report: Callable[[int], None]
    ) -> tuple[Endings, Floats, Floats]:
        """Each cell's ending, steps to the target and steps to settle. `report` hears each step."""
        d, steps = self.problem.dimension, self.problem.steps
        table = np.zeros((X + len(self.initial), len(lr)))
        table[X:] = self.initial[:, None]
        table[LR], table[MOMENTUM], table[[REACHED, NEAREST]] = lr, momentum, np.inf
        if self.kernel:
            self._compiled(self.kernel, table, report)
        else:
            self._uncompiled(table, report)
        x, v, stopped = table[X : X + d], table[X + d : X + 2 * d], table[STOPPED] == 1
        loss = self.problem.objective.values(x)
        arrived = (loss <= self.target) & ~stopped
        return (
            Endings(x, v, loss, lr, momentum, stopped, table[NEAREST], table[STRIDE]),
            np.minimum(table[REACHED], np.where(arrived, steps, np.inf)),
            np.where(arrived, table[SETTLED], np.inf),
        )

    def _compiled(self, kernel: Kernel, table: Floats, report: Callable[[int], None]) -> None:
        height, count = table.shape
        padded = np.pad(table, ((0, 0), (0, -count % LANES)), "edge") if count % LANES else table
        blocks = np.ascontiguousarray(padded.reshape(height, -1, LANES).swapaxes(0, 1))
        flat = blocks.reshape(len(blocks), -1)
        scratch = _scratch(kernel.scratch_size)
        for first, noise, watch in _segments(self.problem):
            advance_blocks(kernel.steps.ctypes, flat, scratch, noise, self.settings, first, watch)
            report(first + len(noise))
        table[:] = blocks.swapaxes(0, 1).reshape(height, -1)[:, :count]

    def _uncompiled(self, table: Floats, report: Callable[[int], None]) -> None:
        objective, d, rule = self.problem.objective, self.problem.dimension, self.rule
        carried = table[X:]
        for first, noise, watch in _segments(self.problem):
            watched = carried[: 2 * d].copy()
            for step, draws in enumerate(noise, first):
                if not (live := np.flatnonzero(table[STOPPED] == 0)).size:
                    return
                x, v, *state = carried[:, live].reshape(-1, d, len(live))
                lr, momentum = table[LR, live], table[MOMENTUM, live]
                loss = objective.values(x)
                g = objective.gradients(rule.probe(x, v, momentum)) + draws[:, None]
                x, v, next_state = advance(rule, x, v, tuple(state), g, lr, momentum)
                hit, sound = loss <= self.target, np.isfinite(loss + x.sum(axis=0))
                table[REACHED, live[hit]] = np.minimum(table[REACHED, live[hit]], step)
                table[SETTLED, live[~hit]], table[STOPPED, live] = step + 1, ~sound
                carried[:, live[sound]] = np.concatenate([x, v, *next_state])[:, sound]
                if watch:
                    distance = np.abs(carried[: 2 * d] - watched).sum(axis=0)
                    table[NEAREST] = np.minimum(table[NEAREST], distance)
                    table[STRIDE] = distance if step == first else table[STRIDE]
                report(step + 1)
