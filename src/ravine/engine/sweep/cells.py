"""Take a batch of grid cells through all their steps, compiled or with NumPy."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import tee

import numba
import numpy as np

from ravine.engine.outcome import Endings, cycle_window
from ravine.engine.problem import Problem
from ravine.engine.sweep.kernel import LANES, Kernel, Rows, compile_kernel, cost
from ravine.engine.trace import initial_values, trace
from ravine.objectives import Formula
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.rules.step import advance

# Past this, compiling takes longer than it is likely to save.
_MAX_COMPILED_COST = 1500
# Time passes in segments, so that noise takes bounded memory, and progress and Ctrl-C get a turn.
_SEGMENT = 2048
_BLOCKS_PER_TASK = 64

Segment = tuple[int, Floats, bool]
"""The first step, the noise for each step, and whether this is the cycle window."""


def _segments(problem: Problem) -> Iterator[Segment]:
    window = cycle_window(problem.steps)
    before = problem.steps - window
    size = max(1, min(_SEGMENT, 2**20 // problem.dimension))

    def spans() -> Iterator[tuple[int, int]]:
        yield from ((first, min(size, before - first)) for first in range(0, before, size))
        yield before, window

    firsts, sizes = tee(spans())
    for (first, _), noise in zip(firsts, problem.noise_chunks(n for _, n in sizes), strict=True):
        yield first, noise, first == before


class Cells:
    """Runs batches of cells. Row r of a table holds one quantity for every cell of the batch."""

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self.problem, self.rule = problem, rule
        self.initial = [*problem.start, *initial_values(rule, problem.dimension)]
        self.rows = Rows.after(len(self.initial))
        self.target = np.nan if problem.target is None else problem.target
        self.kernel: Kernel | None = None
        self.parameters = np.empty(0)
        if isinstance(formula := problem.objective, Formula):
            program = trace(formula.symbolic, rule).with_loss
            if cost(program) <= _MAX_COMPILED_COST:
                self.kernel = compile_kernel(program, problem.dimension)
                self.parameters = formula.parameter_values

    @np.errstate(all="ignore")
    def run(
        self, lr: Floats, momentum: Floats, report: Callable[[int], None]
    ) -> tuple[Endings, Floats, Floats]:
        """Each cell's ending, steps to the target and steps to settle. `report` hears each step."""
        rows, d = self.rows, self.problem.dimension
        table = np.empty((len(self.initial) + len(rows), len(lr)))
        table[: rows.lr] = np.array(self.initial)[:, None]
        table[rows.lr], table[rows.momentum] = lr, momentum
        table[rows.waiting], table[rows.waited : rows.health + 1] = 1, 0
        table[rows.nearest], table[rows.stride] = np.inf, 0
        if self.kernel:
            table = self._compiled(self.kernel, table, report)
        else:
            self._uncompiled(table, report)
        loss = self.problem.objective.values(table[:d])
        never = (table[rows.waiting] == 1) & ~(loss <= self.target)
        reached = np.where(never, np.inf, table[rows.waited])
        stopped, distances = ~np.isfinite(table[rows.health]), table[rows.nearest :]
        arrived = (loss <= self.target) & ~stopped
        settled = np.where(arrived, self.problem.steps - table[rows.stayed], np.inf)
        end = Endings(table[:d], table[d : 2 * d], loss, lr, momentum, stopped, *distances)
        return end, reached, settled

    def _compiled(self, kernel: Kernel, table: Floats, report: Callable[[int], None]) -> Floats:
        height, count = table.shape
        padded = np.pad(table, ((0, 0), (0, -count % LANES)), "edge") if count % LANES else table
        blocks = np.ascontiguousarray(padded.reshape(height, -1, LANES).swapaxes(0, 1))
        flat = blocks.reshape(len(blocks), -1)
        threads = numba.config.NUMBA_NUM_THREADS
        size = max(1, min(_BLOCKS_PER_TASK, len(flat) // (4 * threads)))

        def work(noise: Floats, watch: bool, first_block: int) -> None:
            task, scratch = flat[first_block : first_block + size], np.empty(kernel.scratch_size)
            kernel.advance(task, scratch, noise, self.parameters, self.target, watch)

        with ThreadPoolExecutor(threads) as pool:
            for first, noise, watch in _segments(self.problem):
                list(pool.map(partial(work, noise, watch), range(0, len(flat), size)))
                report(first + len(noise))
        return blocks.swapaxes(0, 1).reshape(height, -1)[:, :count]

    def _uncompiled(self, table: Floats, report: Callable[[int], None]) -> None:
        objective, d = self.problem.objective, self.problem.dimension
        rule, rows = self.rule, self.rows
        for first, noise, watch in _segments(self.problem):
            watched = table[: 2 * d].copy()
            for step, draws in enumerate(noise, first):
                if not (live := np.flatnonzero(np.isfinite(table[rows.health]))).size:
                    return
                x, v, *state = table[: rows.lr, live].reshape(-1, d, len(live))
                lr, momentum = table[rows.lr, live], table[rows.momentum, live]
                loss = objective.values(x)
                g = objective.gradients(rule.probe(x, v, momentum)) + draws[:, None]
                x, v, next_state = advance(rule, x, v, tuple(state), g, lr, momentum)
                table[rows.waiting, live[loss <= self.target]] = 0
                table[rows.stayed, live] = (table[rows.stayed, live] + 1) * (loss <= self.target)
                table[rows.waited] += table[rows.waiting]
                table[rows.health, live] = health = loss + x.sum(axis=0)
                ok = np.isfinite(health)
                table[: rows.lr, live[ok]] = np.concatenate([x, v, *next_state])[:, ok]
                if watch:
                    distance = np.abs(table[: 2 * d] - watched).sum(axis=0)
                    table[rows.nearest] = np.minimum(table[rows.nearest], distance)
                    table[rows.stride] = distance if step == first else table[rows.stride]
                report(step + 1)
