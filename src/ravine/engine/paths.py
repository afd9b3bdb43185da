"""Walk one path and keep every row: in floats, in fractions, or on arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravine.checks import Number
from ravine.engine.problem import Problem, Progress
from ravine.objectives import Formula
from ravine.objectives.formula import Symbolic
from ravine.objectives.objective import Floats
from ravine.program.code import Program
from ravine.program.exact import ExactArithmetic, TooLongError, fraction
from ravine.program.symbols import Symbol
from ravine.rules import Rule

Numbers = NDArray[Any]
"""float64, or Fraction objects in an exact run."""
Columns = Sequence[Sequence[Number]]
"""For each of the rule's numeric settings: one value, or one for each update and the next."""

_CHUNK_VALUES = 2**14


class Path(NamedTuple):
    positions: Numbers
    velocities: Numbers
    lookaheads: Numbers
    gradients: Numbers
    losses: Numbers


class _OnArrays:
    """A row holds the step, the settings and the noise. A record holds the point of the gradient,
    the gradient, the next position and the next velocity."""

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self.problem, self.rule, self.x = problem, rule, problem.start[:, None]
        self.state = rule.at_rest(self.x)

    def rows(self, table: Numbers) -> Any:
        return table

    def advance(self, row: Floats) -> Any:
        d = len(self.x)
        gradient = partial(self.problem.gradients, row[0], row[-d:, None])
        probe, g, self.x, self.state = self.rule.advance(
            self.x, self.state, row[0], row[1:-d], gradient
        )
        record = np.empty((4, d, 1))
        record[0], record[1], record[2], record[3] = probe, g, self.x, self.state[0]
        return record.ravel(), math.isfinite(self.x.sum())

    def lookahead(self, row: Floats) -> Any:
        return self.rule.lookahead(self.x, self.state, row[0], row[1 : -len(self.x)])[:, 0]

    def losses(self, positions: Numbers) -> Numbers:
        return self.problem.objective.values(positions.T)


@lru_cache(maxsize=128)
def _update(formula: Symbolic, rule: Program, state: int) -> tuple[Program, Program]:
    """A rule's trace on a formula, coordinate by coordinate: a whole update, and its lookahead."""
    d = len(formula.coordinates)
    x, noise, *kept = (Symbol.unknown(d) for _ in range(2 + state))
    step, *values = (Symbol.unknown() for _ in range(rule.input_count - 2 - state))
    parameters = [Symbol.unknown() for _ in formula.parameters]
    probe = rule(x, x, step, *kept, *values)[0]
    g = formula.gradient_of(probe, parameters) + noise
    after = [part.for_each(d) for part in rule(x, g, step, *kept, *values)[1:]]
    inputs = [x, *kept, step, *values, noise, *parameters]
    return Program.of(inputs, [probe.for_each(d), g, *after]), Program.of(
        inputs, [probe.for_each(d)]
    )


class _OnFloats(_OnArrays):
    def __init__(self, problem: Problem, rule: Rule) -> None:
        formula, trace = problem.objective, rule.trace
        assert isinstance(formula, Formula)
        assert trace
        self.problem, self.d = problem, problem.dimension
        update, self.probe = _update(formula.symbolic, trace.program, len(trace.state))
        self.update = self.runner(update)
        self.parameters = [*map(self.number, formula.parameters.values())]
        self.carried: Sequence[Number] = [*map(self.number, problem.given_start)]
        self.carried = [*self.carried, *[self.number(0)] * (self.d * len(trace.state))]

    number: Any = staticmethod(float)

    def runner(self, program: Program) -> Callable[..., Sequence[Number]]:
        return program.on_floats

    def rows(self, table: Numbers) -> Any:
        return table.tolist()

    def advance(self, row: Any) -> Any:
        d, results = self.d, self.update(*self.carried, *row, *self.parameters)
        self.carried = results[2 * d :]
        return results[: 4 * d], -math.inf < sum(self.carried[:d]) < math.inf

    def lookahead(self, row: Any) -> Any:
        return self.runner(self.probe)(*self.carried, *row, *self.parameters)


class _OnFractions(_OnFloats):
    number = staticmethod(fraction)

    def __init__(self, problem: Problem, rule: Rule) -> None:
        if not isinstance(problem.objective, Formula):
            raise ValueError("Exact arithmetic needs a formula or a built-in loss.")
        if not rule.trace:
            raise ValueError(f"{rule.label} does more than arithmetic, so it has no exact form.")
        if problem.noise:
            raise ValueError("Noise has no exact form. Leave out one of the two.")
        self.arithmetic = ExactArithmetic()
        super().__init__(problem, rule)
        self.loss = self.runner(problem.objective.symbolic.value_program)
        self.seen = [*self.loss(*self.carried[: self.d], *self.parameters)]

    def runner(self, program: Program) -> Callable[..., Sequence[Number]]:
        return partial(self.arithmetic.evaluate, program)

    def rows(self, table: Numbers) -> Any:
        return [[*map(fraction, row)] for row in table]

    def advance(self, row: Any) -> Any:
        try:
            record, finite = super().advance(row)
            self.seen += self.loss(*self.carried[: self.d], *self.parameters)
        except TooLongError as error:
            fitting = f"{len(self.seen) - 1:,} steps fit" if self.seen[1:] else "Not one step fits"
            raise ValueError(f"{error} {fitting}; floating point has no such limit.") from None
        return record, finite

    def losses(self, positions: Numbers) -> Numbers:
        return np.array(self.seen[: len(positions)], dtype=object)


def _tables(
    problem: Problem, columns: Columns, kind: type, progress: Progress | None
) -> Iterator[Numbers]:
    """The rows of each update and of the one after, a few at a time."""
    steps, size = problem.steps, _CHUNK_VALUES // problem.dimension
    size = max(1, min(size, steps // 100 if progress else size))
    for first, noise in problem.segments([*range(size, steps + 1, size), steps + 1]):
        end = first + len(noise)
        table: Numbers = np.empty((len(noise), 1 + len(columns)), dtype=kind)
        for place, column in enumerate([range(steps + 1), *columns]):
            table[:, place] = column[first:end] if len(column) > 1 else column
        if progress:
            progress(first, steps)
        yield np.hstack([table, noise])


@np.errstate(all="ignore")
def walk(
    problem: Problem, rule: Rule, columns: Columns, exact: bool, progress: Progress | None
) -> Path:
    traced = isinstance(problem.objective, Formula) and rule.trace
    walker = (_OnFractions if exact else _OnFloats if traced else _OnArrays)(problem, rule)
    kind, d = object if exact else float, problem.dimension
    # Row k + 1 holds the record of update k + 1, so that row 0 is left for the start.
    stored: Numbers = np.empty((4, problem.steps + 2, d), dtype=kind)
    end = 1
    last: Any = None
    for table in _tables(problem, columns, kind, progress):
        records = []
        for row in walker.rows(table):
            if row[0] == problem.steps:
                last = walker.lookahead(row)
                break
            record, finite = walker.advance(row)
            if not finite:
                last = record[:d]
                break
            records.append(record)
        first, end = end, end + len(records)
        stored[:, first:end] = np.array(records, dtype=kind).reshape(-1, 4, d).swapaxes(0, 1)
        if last is not None:
            break
    if progress:
        progress(problem.steps, problem.steps)
    probes, gradients, x, v = stored
    start = np.array([*map(fraction, problem.given_start)]) if exact else problem.start
    x[0], v[0], probes[end] = start, start - start, last
    v[:end] += 0  # No negative zero.
    losses = walker.losses(x[:end])
    # The first row whose loss is not finite is kept: it shows where things went wrong.
    kept = int(np.argmin(np.append(np.abs(losses[:-1]) < math.inf, False))) + 1
    return Path(x[:kept], v[:kept], probes[1 : kept + 1], gradients[1:kept], losses[:kept])


def as_floats(numbers: Numbers) -> Floats:
    """Fractions beyond floating point's range become infinite."""
    if numbers.dtype != object:
        return numbers
    largest = np.finfo(float).max.item()
    bounded = [math.inf * (1 if n > 0 else -1) if abs(n) > largest else n for n in numbers.flat]
    return np.array(bounded, dtype=float).reshape(numbers.shape)
