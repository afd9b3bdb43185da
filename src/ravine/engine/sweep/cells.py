"""Take a batch of cells through all their steps, and keep their books."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ravine.engine.outcome import Endings, cycle_window
from ravine.engine.problem import Problem
from ravine.objectives import Formula
from ravine.objectives.formula import Symbolic
from ravine.objectives.objective import Floats
from ravine.program.code import Program
from ravine.program.scan import scan
from ravine.program.symbols import Symbol, Value, total
from ravine.rules import Rule

# Time passes in segments, so that noise takes bounded memory, and progress and Ctrl-C get a turn.
_FIRST_SEGMENT, _LONGEST_SEGMENT = 32, 2048
TAKEN, REACHED, SETTLED, X, V = range(5)
"""A batch is a list of parts, each with a column for each cell: the steps taken, the first step at
the target and the first of those since the last miss, x, and the rule's state."""


class Results(NamedTuple):
    end: Endings
    steps_to_target: Floats
    steps_to_settle: Floats


def _step(
    advance: Callable[..., Sequence[Value]],
    loss: Value,
    parts: Sequence[Value],
    step: Value,
    target: Value,
) -> list[Value]:
    """On arrays, or on symbols for the compiler. A cell that fails keeps its last state."""
    taken, reached, settled, x, *state = parts
    *_, moved, changed = advance(x, state, step)
    sound = (taken == step) & np.isfinite(loss + total(moved, x))
    hit = loss <= target
    return [
        np.where(sound, step + 1, taken),
        np.where(hit & (reached > step), step, reached),
        np.where(hit, settled, step + 1),
        *(np.where(sound, new, old) for new, old in zip([moved, *changed], parts[X:], strict=True)),
    ]


def _watch(
    parts: Sequence[Value], step: Value, nearest: Value, stride: Value, began: Sequence[Value]
) -> list[Value]:
    """A cell's least distance from where it began the cycle window, and its first."""
    first, x, v = began
    distance = total(abs(parts[X] - x) + abs(parts[V] - v), x)
    return [
        np.where(distance < nearest, distance, nearest),
        np.where(step == first, distance, stride),
    ]


@lru_cache(maxsize=64)
def _program(
    formula: Symbolic, rule: Program, state: int, axes: tuple[int, ...], noisy: bool, watching: bool
) -> Program:
    """One step of one cell. `axes` are the places of the settings in which cells differ."""
    d, scalar = len(formula.coordinates), Symbol.unknown
    parts = [*(scalar() for _ in range(X)), *(scalar(d) for _ in range(1 + state))]
    step, target, *values = (scalar() for _ in range(rule.input_count - 1 - state))
    noise, parameters = scalar(d), [scalar() for _ in formula.parameters]

    def advance(x: Value, kept: Sequence[Value], step: Value) -> Sequence[Value]:
        g = formula.gradient_of(rule(x, x, step, *kept, *values)[0], parameters)
        _, moved, *changed = rule(x, g + noise if noisy else g, step, *kept, *values)
        return moved, changed

    (loss,) = formula.value_program(*parts[X].coordinates(), *parameters)
    after = _step(advance, loss, parts, step, target)
    if watching:
        parts += [scalar(), scalar(), scalar(), scalar(d), scalar(d)]
        after += _watch(after, step, parts[-5], parts[-4], parts[-3:])
    return Program.of(
        [
            *parts,
            *(values[k] for k in axes),
            step,
            target,
            *(v for k, v in enumerate(values) if k not in axes),
            *parameters,
            noise,
        ],
        after,
    )


class Batch:
    """Cells that differ in their step size, momentum or start."""

    def __init__(
        self,
        problem: Problem,
        rule: Rule,
        lr: Floats,
        momentum: Floats,
        starts: Floats | None = None,
    ) -> None:
        self.problem, self.rule = problem, rule
        self.axes = {"lr": lr, "momentum": momentum}
        self.target = np.nan if problem.target is None else problem.target
        x = np.repeat(problem.start[:, None], len(lr), axis=1) if starts is None else starts.copy()
        self.parts = [0 * lr, np.full(len(lr), np.inf), 0 * lr, x, *rule.at_rest(x)]
        self.size = len(self.parts)

    @np.errstate(all="ignore")
    def run(self, report: Callable[[int], None] = lambda _: None) -> Results:
        """`report` hears how many steps are done."""
        problem, parts = self.problem, self.parts
        window_begins = problem.steps - cycle_window(problem.steps)
        traced = is_traced(problem, self.rule)
        advance = self._scan if traced else partial(self._loop, report)
        live = np.arange(len(parts[TAKEN]))
        for first, noise in problem.segments(self._ends(window_begins)):
            if first == window_begins and len(parts) == self.size:
                never, x, v = np.full(len(parts[TAKEN]), np.inf), parts[X], parts[V]
                parts += [
                    never,
                    0 * parts[TAKEN],
                    np.full(len(never), float(first)),
                    x.copy(),
                    v.copy(),
                ]
            if not (live.size and len(noise)):
                continue
            chosen = slice(None) if len(live) == len(parts[TAKEN]) else live
            before = [part[..., chosen] for part in parts]
            after = advance(before, self._values(chosen), first, noise)
            going = after[TAKEN] == first + len(noise)
            if (
                len(noise) == 1
                and first < window_begins
                and not (problem.noise or self.rule.counts_steps)
            ):
                # A cell that an update leaves as it was has come to rest for good.
                same = zip(before[X:], after[X:], strict=True)
                resting = going & np.all([(old == new).all(axis=0) for old, new in same], axis=0)
                after[TAKEN][resting], going = problem.steps, going & ~resting
            for part, new in zip(parts, after, strict=False):
                part[..., chosen] = new
            live = live[going]
            report(first + len(noise))
        return self._results()

    def _ends(self, window_begins: int) -> Iterator[int]:
        """Short at first, when most of the cells that fail do so."""
        longest = max(1, min(_LONGEST_SEGMENT, 2**20 // self.problem.dimension))
        end, length = 0, _FIRST_SEGMENT
        while (end := end + min(length, longest)) < window_begins - 1:
            yield end
            if length >= longest:
                yield (end := end + 1)
            length = min(8 * length, longest)
        yield from (window_begins, self.problem.steps)

    def _values(self, cells: Value) -> list[Value]:
        values = self.rule.values(**{name: axis[cells] for name, axis in self.axes.items()})
        return [value if np.ndim(value) else np.float64(value) for value in values]

    def _scan(
        self, parts: list[Floats], values: list[Value], first: int, noise: Floats
    ) -> list[Floats]:
        formula, trace = self.problem.objective, self.rule.trace
        assert isinstance(formula, Formula)
        assert trace
        axes = tuple(k for k, value in enumerate(values) if np.ndim(value))
        watching = len(parts) > self.size
        program = _program(
            formula.symbolic,
            trace.program,
            len(trace.state),
            axes,
            bool(self.problem.noise),
            watching,
        )
        shared = [self.target, *(v for v in values if not np.ndim(v)), *formula.parameter_values]
        steps = np.arange(first, first + len(noise))
        inputs = np.column_stack([steps, np.tile(shared, (len(noise), 1)), noise])
        table = scan(program, np.vstack([*parts, *(values[k] for k in axes)]), inputs)
        rows = np.split(table, np.cumsum([part.size // table.shape[1] for part in parts]))
        return [new.reshape(old.shape) for new, old in zip(rows, parts, strict=False)]

    def _loop(
        self,
        report: Callable[[int], None],
        parts: list[Floats],
        values: list[Value],
        first: int,
        noise: Floats,
    ) -> list[Floats]:
        problem, size = self.problem, self.size
        parts = [part.copy() for part in parts]
        for step, draws in enumerate(noise, first):
            if not (live := np.flatnonzero(parts[TAKEN] == step)).size:
                break
            before = [part[..., live] for part in parts]
            advance = partial(
                self.rule.advance,
                values=[value[live] if np.ndim(value) else value for value in values],
                gradient=partial(problem.gradients, step, draws[:, None]),
            )
            loss = problem.objective.values(before[X])
            after = _step(advance, loss, before[:size], step, self.target)
            if before[size:]:
                after += _watch(after, step, before[size], before[size + 1], before[size + 2 :])
            for part, new in zip(parts, after, strict=False):
                part[..., live] = new
            report(step + 1)
        return parts

    def _results(self) -> Results:
        taken, reached, settled, x, *state = self.parts[: self.size]
        nearest, stride = self.parts[self.size : self.size + 2]
        steps, loss = self.problem.steps, self.problem.objective.values(x)
        stopped, lookahead = taken < steps, x.copy()
        if (failed := np.flatnonzero(stopped & np.isfinite(loss))).size:
            kept = [part[..., failed] for part in state]
            lookahead[:, failed] = self.rule.lookahead(
                x[:, failed], kept, taken[failed], self._values(failed)
            )
        arrived = (loss <= self.target) & ~stopped
        return Results(
            Endings(
                x,
                state[0],
                lookahead,
                loss,
                self.axes["lr"],
                self.axes["momentum"],
                stopped,
                nearest,
                stride,
            ),
            np.minimum(reached, np.where(arrived, steps, np.inf)),
            np.where(arrived, settled, np.inf),
        )


def is_traced(problem: Problem, rule: Rule) -> bool:
    """Whether a whole step is one program, which calls none of the user's functions."""
    return isinstance(problem.objective, Formula) and rule.trace is not None
