"""An ensemble whose whole step is one program: the loss, the rule, and what is kept of each run.

`scan` repeats that program on a table with a column for each run, compiled where it can be.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ravine.engine import cycles
from ravine.engine.loop import eigenbasis
from ravine.engine.loop.arrival import Arrival
from ravine.engine.loop.ensemble import ArrayEnsemble, Ensemble
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.loop.snapshots import SnapshotEnsemble
from ravine.engine.loop.walk import can_go_on
from ravine.engine.outcome import Indices
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats, Mask
from ravine.program import llvm
from ravine.program.code import Program
from ravine.program.compiler import COMPILE_LOCK
from ravine.program.scan import scan
from ravine.program.symbols import Symbol, Value, total
from ravine.rules import Rule
from ravine.rules.tracing import VELOCITY, X_OUT, X, traced_update

# Time passes in segments, so that noise takes bounded memory, and progress and Ctrl-C get a turn.
_FIRST_SEGMENT, _LONGEST_SEGMENT = 24, 2048
# From this many updates on, a second, unchecked kernel repays the time to compile it.
_WORTH_UNCHECKED = 4_000_000 if llvm.AVAILABLE else 0
_UNMEASURED_PERIOD = np.inf


def is_traced(problem: Problem, rule: Rule) -> bool:
    """Whether a whole step can be one program, which calls none of the user's functions."""
    return bool(rule.trace and problem.objective.traced and not problem.batch_size)


def ensemble(problem: Problem, rule: Rule, starts: Floats, **per_run: Floats) -> Ensemble:
    """The quickest one for these starts, and these settings with a value for each run."""
    schedules = SettingsByStep(rule, problem.steps, exact=False, **per_run)
    if problem.objective.snapshot_count:
        return SnapshotEnsemble(problem, rule, schedules, starts)
    if is_traced(problem, rule) and not schedules.follows_restarts:
        return TracedEnsemble(problem, rule, schedules, starts)
    if eigenbasis.suits(problem, rule, starts.shape[1]):
        return eigenbasis.EigenbasisEnsemble(problem, rule, schedules, starts)
    return ArrayEnsemble(problem, rule, schedules, starts)


class _Fields(NamedTuple):
    """Views of the table's rows, or of symbols for them. A step changes those up to `state`."""

    updates_made: Value
    """The count of updates that it has made."""
    reached: Value
    settled: Value
    nearest: Value
    stride: Value
    """The least and the first distance from where the window of the watch for cycles began."""
    x: Value
    state: list[Value]
    window_x: Value
    window_velocity: Value
    settings: Value
    """Those in which the runs differ."""


_SCALAR_ROWS = 5
"""How many of the fields are one number a run. The vectors come after them."""


class _Layout(NamedTuple):
    d: int
    state_count: int
    shared: tuple[str, ...]
    per_run: tuple[str, ...]

    @property
    def height(self) -> int:
        return _SCALAR_ROWS + (3 + self.state_count) * self.d + len(self.per_run)

    def fields(self, table: Value) -> _Fields:
        updates_made, reached, settled, nearest, stride = table[:_SCALAR_ROWS]
        end = self.height - len(self.per_run)
        firsts = range(_SCALAR_ROWS, end, self.d)
        x, *state, window_x, window_v = (table[k : k + self.d] for k in firsts)
        settings = table[end:]
        return _Fields(
            updates_made, reached, settled, nearest, stride, x, state, window_x, window_v, settings
        )


@lru_cache(maxsize=64)
def _step_program(
    value: Program,
    gradient: Program,
    rule: Program,
    setting_names: tuple[str, ...],
    layout: _Layout,
    noisy: bool,
    checked: bool,
) -> Program:
    """One step of one run. After the table's column, it takes the step, the shared settings, the
    target, the formula's parameters and the noise.

    A `checked` step watches for cycles, and leaves a run that cannot go on as it was. In an
    unchecked one, such a run only spoils its `updates_made` or its x, and has to be repeated.
    """
    column, noise = Symbol.unknown(layout.height), Symbol.unknown(layout.d)
    step, *shared, target = Symbol.unknown(len(layout.shared) + 2)
    parameters = [Symbol.unknown() for _ in range(gradient.input_count - layout.d)]
    run = layout.fields(column)
    by_name = dict(zip((*layout.shared, *layout.per_run), (*shared, *run.settings), strict=True))

    def gradient_at(at: Symbol) -> Symbol:
        g = Symbol.joined(gradient(*at, *parameters))
        return g + noise if noisy else g

    (loss,) = value(*run.x, *parameters)
    settings = [by_name[name] for name in setting_names]
    _, _, x, state, *_ = traced_update(rule, run.x, run.state, step, settings, gradient_at)
    if checked:
        going = (run.updates_made == step) & can_go_on(loss, x)
        updates_made = np.where(going, step + 1, run.updates_made)
        x = np.where(going, x, run.x)
        state = [np.where(going, new, old) for new, old in zip(state, run.state, strict=True)]
        distance = total(abs(x - run.window_x) + abs(state[VELOCITY] - run.window_velocity), x)
        nearest = np.where(distance < run.nearest, distance, run.nearest)
        stride = np.where(run.nearest == np.inf, distance, run.stride)
    else:
        nearest, stride = run.nearest, run.stride
        # Here `updates_made` is no count. It sums the losses, so that it is not finite if any of
        # them was. `_scan_unchecked` tests that, and then resets it.
        updates_made = run.updates_made + loss
        if not _only_adds_to_x(rule):
            updates_made = updates_made + total(x, x)
    arrival = Arrival(run.reached, run.settled).after_step(step, loss, target)
    inputs = [column, step, *shared, target, *parameters, noise]
    return Program.of(inputs, [updates_made, *arrival, nearest, stride, x, *state])


def _only_adds_to_x(rule: Program) -> bool:
    """Then infinity and NaN stay in a position once they are there."""
    op, args, _ = rule.instructions[rule.outputs[X_OUT]]
    return op in ("add", "subtract") and args[0] == X


class TracedEnsemble(Ensemble):
    def __init__(
        self, problem: Problem, rule: Rule, schedules: SettingsByStep, starts: Floats
    ) -> None:
        super().__init__(problem, rule, schedules, starts)
        assert rule.trace
        names = tuple(schedules.shared), tuple(schedules.per_run)
        self._layout = _Layout(problem.dimension, len(rule.trace.state), *names)
        self._live: Indices = np.arange(starts.shape[1])
        """The runs that are still under way, which are the table's columns."""
        self._table = np.zeros((self._layout.height, starts.shape[1]))
        runs = self._layout.fields(self._table)
        runs.x[:], runs.reached[:], runs.nearest[:] = starts, np.inf, np.inf
        for row, values in zip(runs.settings, schedules.per_run.values(), strict=True):
            row[:] = values
        self._may_skip_checks = starts.shape[1] * problem.steps >= _WORTH_UNCHECKED
        self._is_autonomous = (
            problem.is_deterministic and schedules.are_constant and not rule.counts_steps
        )
        """Whether an update depends on nothing but the position and the rule's state."""

    def advancing(self) -> Iterator[int]:
        draw_noise = self.problem.noise_source()
        first = 0
        for end in self._segment_ends():
            if self._live.size and end > first:
                self._advance(first, end, self._inputs(first, end, draw_noise(end - first)))
                yield end
            first = end
        self._retire(np.ones(len(self._live), dtype=bool))

    def _segment_ends(self) -> Iterator[int]:
        """Short at first, when most of the runs that fail do so. A single step tests for rest."""
        longest = max(1, min(_LONGEST_SEGMENT, 2**20 // self.problem.dimension))
        length = min(_FIRST_SEGMENT, longest)
        end = length
        while end < self.window_begins - 1:
            yield end
            if length == longest:
                end += 1
                yield end
            length = min(8 * length, longest)
            end += length
        yield self.window_begins
        yield self.problem.steps

    def _inputs(self, first: int, end: int, noise: Floats) -> Floats:
        assert self.problem.objective.traced
        constants = np.array([self.target, *self.problem.objective.traced.parameters], dtype=float)
        return np.hstack(
            [self.schedules.table(first, end), np.tile(constants, (end - first, 1)), noise]
        )

    def _program(self, checked: bool) -> Program:
        loss = self.problem.objective.traced
        trace = self.rule.trace
        noisy = self.problem.noise > 0
        assert loss
        assert trace
        with COMPILE_LOCK:
            return _step_program(
                loss.value,
                loss.gradient,
                trace.program,
                self.rule.numeric,
                self._layout,
                noisy,
                checked,
            )

    @np.errstate(all="ignore")
    def _advance(self, first: int, end: int, inputs: Floats) -> None:
        if first == self.window_begins:
            changed = self._scan_for_cycles(inputs)
        elif self._may_skip_checks:
            changed = self._scan_unchecked(inputs, end)
        else:
            changed = scan(self._program(checked=True), self._table, inputs)

        runs = self._layout.fields(self._table)
        resting = np.zeros(len(self._live), dtype=bool)
        if self._is_autonomous and end == first + 1 and first < self.window_begins:
            # A run that an update leaves as it was has come to rest for good.
            motion = slice(_SCALAR_ROWS, len(changed))
            resting = (changed[motion] == self._table[motion]).all(axis=0)
        self._table[: len(changed)] = changed
        stopped = runs.updates_made < end
        if stopped.any():
            self._note_stops(stopped)
        if (stopped | resting).any():
            self._retire(stopped | resting)

    def _scan_unchecked(self, inputs: Floats, end: int) -> Floats:
        changed = scan(self._program(checked=False), self._table, inputs)
        runs = self._layout.fields(changed)
        spoiled = np.flatnonzero(~can_go_on(runs.updates_made, runs.x))
        runs.updates_made[:] = end
        if spoiled.size:
            changed[:, spoiled] = scan(self._program(checked=True), self._table[:, spoiled], inputs)
        return changed

    def _scan_for_cycles(self, inputs: Floats) -> Floats:
        """Takes the steps of the window, and finds the period of each run that has one."""
        changed, returned = self._scan_for_returns(self._table, inputs)
        self.stride[self._live] = self._layout.fields(changed).stride
        if returned.any() and self._is_autonomous and self._layout.state_count == 1:
            # Position and velocity are all that it remembers, so a second return settles it.
            later = self._table.compress(returned, axis=1)
            later[: len(changed)] = changed[:, returned]
            self._layout.fields(later).updates_made[:] = self.window_begins
            _, again = self._scan_for_returns(later, inputs[: len(inputs) // 2])
            confirmed = np.flatnonzero(returned)[again]
            self.period[self._live[confirmed]] = _UNMEASURED_PERIOD
        elif returned.any():
            self.period[self._live[returned]] = self._periods(returned, inputs)
        return changed

    def _scan_for_returns(self, table: Floats, inputs: Floats) -> tuple[Floats, Mask]:
        """Also gives the runs that come back to where they are now."""
        before = self._layout.fields(table)
        before.nearest[:] = np.inf
        before.window_x[:], before.window_velocity[:] = before.x, before.state[VELOCITY]
        changed = scan(self._program(checked=True), table, inputs)
        after = self._layout.fields(changed)
        return changed, cycles.has_returned(after.x, after.nearest, after.stride)

    def _periods(self, columns: Mask, inputs: Floats) -> Floats:
        """A kernel keeps no rows, so these runs take the window's steps again, one by one."""
        table, program = self._table.compress(columns, axis=1), self._program(checked=True)
        x = self._layout.fields(table).x
        positions = [x.copy()]
        for row in inputs:
            changed = scan(program, table, row[None])
            table[: len(changed)] = changed
            positions.append(x.copy())
        return cycles.periods(np.array(positions), self.stride[self._live[columns]])

    def _note_stops(self, columns: Mask) -> None:
        """With the point at which each of these runs took its last gradient."""
        runs = self._layout.fields(self._table[:, columns])
        steps = runs.updates_made.astype(int)
        settings = dict(zip(self._layout.per_run, runs.settings, strict=True))
        for name, values in self.schedules.shared.items():
            settings[name] = np.array(values, dtype=float).take(steps, mode="clip")
        lookahead = self.rule.lookahead(
            runs.x, runs.state, steps, self.rule.setting_values(**settings)
        )
        self.stopped[self._live[columns]] = True
        self.lookahead[:, self._live[columns]] = lookahead

    def _retire(self, columns: Mask) -> None:
        """Keeps what is wanted of these runs, and goes on without them."""
        is_all = columns.all() and len(columns) == self.starts.shape[1]
        ended = slice(None) if is_all else self._live[columns]
        runs = self._layout.fields(self._table if is_all else self._table.compress(columns, axis=1))
        self.x[:, ended], self.velocity[:, ended] = runs.x, runs.state[VELOCITY]
        self.arrival.reached[ended], self.arrival.settled[ended] = runs.reached, runs.settled
        self._table, self._live = self._table.compress(~columns, axis=1), self._live[~columns]
