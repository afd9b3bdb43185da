"""Walk one path and keep every row: in floats, in fractions, or through a user's functions."""

import math
from array import array
from collections.abc import Iterator
from fractions import Fraction
from numbers import Rational
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ravine.checks import Number
from ravine.engine.problem import Problem, Progress
from ravine.engine.schedule import Controls
from ravine.engine.trace import initial_values, trace
from ravine.objectives import Formula
from ravine.objectives.formula.exact import ExactArithmetic, TooLongError
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.rules.step import advance

Numbers = NDArray[Any]
"""float64, or Fraction objects in an exact run."""

_CHUNK = 4096


class Path(NamedTuple):
    positions: Numbers
    velocities: Numbers
    gradients: Numbers
    losses: Numbers
    probe_momenta: Numbers


def _chunks(problem: Problem, controls: Controls, progress: Progress | None) -> Iterator[Floats]:
    """Rows of lr, momentum, the probe's momentum and the noise."""
    size = max(1, min(_CHUNK, problem.steps // 100 if progress else _CHUNK))
    spans = [(first, min(first + size, problem.steps)) for first in range(0, problem.steps, size)]
    noises = problem.noise_chunks(end - first for first, end in spans)
    for (first, end), noise in zip(spans, noises, strict=True):
        settings = np.array([column[first:end] for column in controls], dtype=float)
        yield np.hstack([settings.T, noise])
        if progress:
            progress(end, problem.steps)


def _formula_rows(formula: Formula, rule: Rule, start: Floats, chunks: Iterator[Floats]) -> Floats:
    """Plain floats: on a few coordinates they are several times faster than arrays."""
    d = len(start)
    step = trace(formula.symbolic, rule).with_gradient.on_floats
    parameters = formula.parameter_values.tolist()
    carried = (*start.tolist(), *initial_values(rule, d))
    rows = array("d")
    for controls in (row for chunk in chunks for row in chunk.tolist()):
        results = step(*carried, *controls, *parameters)
        carried = tuple(results[d:])
        if not math.isfinite(sum(carried[:d])):
            break
        rows.extend(results[: 3 * d])
    return np.frombuffer(rows)


def _function_rows(problem: Problem, rule: Rule, chunks: Iterator[Floats]) -> Floats:
    x = problem.start[:, None]
    v, *rest = np.reshape(initial_values(rule, problem.dimension), (-1, *x.shape))
    state, rows = tuple(rest), array("d")
    for controls in (row for chunk in chunks for row in chunk):
        lr, momentum, probe_momentum = controls[:3]
        g = problem.objective.gradients(rule.probe(x, v, probe_momentum)) + controls[3:, None]
        x, v, state = advance(rule, x, v, state, g, lr, momentum)
        if not math.isfinite(x.sum()):
            break
        rows.frombytes(np.concatenate([g, x, v]).tobytes())
    return np.frombuffer(rows)


def _assemble(start: Numbers, rows: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    gradients, positions, velocities = rows.reshape(-1, 3, len(start)).swapaxes(0, 1)
    return np.vstack([start, positions]), np.vstack([start - start, velocities]), gradients.copy()


@np.errstate(all="ignore")
def float_path(problem: Problem, rule: Rule, controls: Controls, progress: Progress | None) -> Path:
    objective, chunks = problem.objective, _chunks(problem, controls, progress)
    if isinstance(objective, Formula):
        rows = _formula_rows(objective, rule, problem.start, chunks)
    else:
        rows = _function_rows(problem, rule, chunks)
    positions, velocities, gradients = _assemble(problem.start, rows)
    losses = objective.values(positions.T)
    # The first row whose loss is not finite is kept: it shows where things went wrong.
    finite = np.isfinite(losses)
    kept = len(losses) if finite.all() else int(np.argmin(finite)) + 1
    momenta = np.array(controls.probe_momenta[:kept], dtype=float)
    return Path(positions[:kept], velocities[:kept], gradients[: kept - 1], losses[:kept], momenta)


def _fraction(number: Number) -> Fraction:
    """0.1 means a tenth, not the binary number nearest to it."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    return Fraction(repr(float(number)))


def exact_path(problem: Problem, rule: Rule, controls: Controls) -> Path:
    formula, d = problem.objective, problem.dimension
    if not isinstance(formula, Formula):
        raise ValueError("Exact arithmetic needs a formula or a built-in loss.")
    if rule.adaptive:
        raise ValueError(f"{rule.label} takes a square root, so it has no exact form.")
    if problem.noise:
        raise ValueError("Noise has no exact form. Leave out one of the two.")
    arithmetic, step = ExactArithmetic(), trace(formula.symbolic, rule).with_gradient
    parameters = [*map(_fraction, formula.parameters.values())]
    start = [*map(_fraction, problem.given_start)]
    carried = [*start, *map(_fraction, initial_values(rule, d))]
    rows: list[Fraction] = []
    losses: list[Number] = []
    try:
        for settings in (*zip(*controls, strict=False), None):
            losses.append(math.nan)
            at_position = [*carried[:d], *parameters]
            (losses[-1],) = arithmetic.evaluate(formula.symbolic.value_program, at_position)
            if settings:
                inputs = [*carried, *map(_fraction, settings), *[Fraction(0)] * d, *parameters]
                results = arithmetic.evaluate(step, inputs)
                rows += results[: 3 * d]
                carried = results[d:]
    except ZeroDivisionError:
        pass  # The path ends at a pole, as it does in floating point.
    except TooLongError as error:
        fitting = f"{len(losses) - 2:,} steps fit" if len(losses) > 2 else "Not one step fits"
        raise ValueError(f"{error} {fitting}; floating point has no such limit.") from None
    momenta = np.array([*map(_fraction, controls.probe_momenta[: len(losses)])])
    arrays = _assemble(np.array(start), np.array(rows, dtype=object))
    return Path(*arrays, np.array(losses, dtype=object), momenta)


def as_floats(numbers: Numbers) -> Floats:
    """Fractions beyond floating point's range become infinite."""
    if numbers.dtype != object:
        return numbers
    largest = np.finfo(float).max.item()
    bounded = [math.inf * (1 if n > 0 else -1) if abs(n) > largest else n for n in numbers.flat]
    return np.array(bounded, dtype=float).reshape(numbers.shape)
