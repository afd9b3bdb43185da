"""One method's descent on a table: what it costs, and which of its steps are measured and kept."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ravine.engine.loop import table_kernel
from ravine.engine.loop.arrival import Arrival, as_count
from ravine.engine.loop.descent import ArrayDescent, Descent
from ravine.engine.loop.rows import Recording, Rows, Steps
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.loop.walk import walk
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats, Mask, Objective
from ravine.objectives.rows.examples import Examples
from ravine.objectives.table import TableLoss
from ravine.rules import Rule

RECORDS = 300
# Work is counted in values read. Measuring the loss of a logistic model reads the whole table.
_VALUES_FOR_RECORDS = 2e9
_STEP_OVERHEAD = 200
_LONGEST_PIECE = 4096
# Steps past the end of a run are wasted, so costly ones are taken a few at a time.
_FIRST_PIECE_VALUES = 1e7
# Compiled code cannot be interrupted, so no piece may keep Ctrl-C waiting for long.
_MOST_PIECE_VALUES = 2e8


class Hyperparameters(NamedTuple):
    lr: float
    momentum: float

    def applied_to(self, rule: Rule) -> Rule:
        momentum = self.momentum if rule.uses_momentum else None
        return rule.with_settings(lr=self.lr, momentum=momentum)


class Batches(NamedTuple):
    size: int
    seed: int


@dataclass(frozen=True)
class Workload:
    """What a fit trains on, and what a step of that costs."""

    loss: TableLoss
    gradient_source: Objective
    """What gives the gradients: the loss, or a cheaper likeness of it."""
    excess: Callable[[Floats], Floats]
    """Measures the loss above its lowest."""
    batches: Batches | None = None

    @classmethod
    def of(cls, loss: TableLoss, batches: Batches | None = None) -> "Workload":
        return cls(loss, loss, loss.excess, batches)

    def near_the_minimum(self) -> "Workload":
        quadratic = self.loss.near_the_minimum()
        return replace(self, gradient_source=quadratic, excess=self.loss.quadratic_excess)

    def problem(self, steps: int) -> Problem:
        size, seed = self.batches or (None, 0)
        start = tuple(self.loss.start.tolist())
        return Problem(
            self.gradient_source,
            start,
            steps,
            noise=0,
            seed=seed,
            given_target=None,
            batch_size=size,
        )

    @cached_property
    def model(self) -> Examples:
        model = self.gradient_source.regression_rows(self.batches.size if self.batches else None)
        assert model
        return model

    @property
    def batch_size(self) -> int:
        rows = len(self.model.y)
        return min(self.batches.size, rows) if self.batches else rows

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.model.y) / self.batch_size)

    @property
    def step_cost(self) -> int:
        """In values read, with allowances for the update and for the exponential."""
        per_row = len(self.loss.start) + (20 if self.model.logistic else 0)
        return self.batch_size * per_row + _STEP_OVERHEAD

    @cached_property
    def first_excess(self) -> float:
        return float(self.excess(self.loss.start[:, None])[0])


@dataclass(frozen=True, eq=False)
class History:
    """Weights and losses at some of the steps, from step 0 to the last whose loss is finite."""

    steps: Steps = field(repr=False)
    weights: Floats = field(repr=False)
    excess: Floats = field(repr=False)
    gradient_calls: Steps = field(repr=False)
    loss_calls: Steps = field(repr=False)
    steps_to_target: int | None
    steps_to_settle: int | None
    overflowed: bool


def descend(
    workload: Workload,
    rule: Rule,
    settings: Hyperparameters,
    steps: int,
    target: float,
    done: Callable[[Rows], Mask] | None = None,
    *,
    every_step: bool = False,
) -> History:
    """Take up to `steps` steps, and stop where it is `done` or the loss overflows.

    A few hundred steps are recorded, unless `every_step`. The `losses` of its rows are the excess.
    """
    rule = settings.applied_to(rule)
    problem = workload.problem(steps)
    wanted = None if every_step else _recorded_steps(workload, steps)
    recording, arrival = Recording(steps, wanted), Arrival()

    def record(pieces: Iterable[Steps]) -> Rows:
        nonlocal arrival
        for rows in walk(_fit_descent(problem, rule), pieces, measure, done):
            rows = rows.only("positions", "losses", "gradient_calls", "loss_calls")
            rows = rows.take(np.isfinite(rows["losses"]))
            arrival = arrival.after_steps(rows["steps"], rows["losses"], target)
            recording.add(rows)
        return recording.rows

    def measure(rows: Rows) -> dict[str, Floats]:
        return {"losses": workload.excess(rows["positions"].T)}

    def has_overflowed(rows: Rows) -> bool:
        is_done = done is not None and done(rows.take(slice(-1, None)))[0]
        return bool(rows["steps"][-1] < steps and not is_done)

    if workload.batches and wanted is not None:
        # Under noise no single step matters, so only those that are kept are measured.
        rows = record([wanted])
        if has_overflowed(rows):  # It did so after the last of them. Find out where.
            rows = record(_pieces(workload, rows["steps"][-1] + 1, steps))
    else:
        rows = record(_pieces(workload, 0, steps))
    overflowed = has_overflowed(rows)
    settled = arrival.steps_to_settle(rows["steps"][-1], overflowed or bool(workload.batches))
    return History(
        steps=rows["steps"].copy(),
        weights=rows["positions"].copy(),
        excess=rows["losses"].copy(),
        gradient_calls=rows["gradient_calls"].copy(),
        loss_calls=rows["loss_calls"].copy(),
        steps_to_target=as_count(arrival.reached),
        steps_to_settle=as_count(settled),
        overflowed=overflowed,
    )


def _fit_descent(problem: Problem, rule: Rule) -> Descent:
    schedules = SettingsByStep(rule, problem.steps)
    if table_kernel.suits(problem, rule, schedules):
        return table_kernel.TableDescent(problem, rule, schedules)
    return ArrayDescent(problem, rule, schedules)


def _recorded_steps(workload: Workload, steps: int) -> Steps:
    """Evenly spread for minibatches. Otherwise closer together early on, where most happens."""
    if not workload.batches:
        spread = np.append(0, np.geomspace(1, max(steps, 1), 3 * RECORDS))
    elif workload.model.logistic:
        affordable = int(np.clip(_VALUES_FOR_RECORDS / workload.model.x.size, 40, RECORDS))
        spread = np.linspace(0, steps, affordable + 1)
    else:
        spread = np.linspace(0, steps, RECORDS + 1)
    return np.unique(spread.round().astype(np.int64))


def _pieces(workload: Workload, first: int, last: int) -> Iterator[Steps]:
    """Every step from the first to the last, in pieces that lengthen as the run goes on."""
    shortest = int(np.clip(_FIRST_PIECE_VALUES / workload.step_cost, 4, 16))
    longest = int(np.clip(_MOST_PIECE_VALUES / workload.step_cost, shortest, _LONGEST_PIECE))
    step = first
    while step <= last:
        length = min(shortest + shortest * step // 64, longest, last + 1 - step)
        yield np.arange(step, step + length)
        step += length


def late_mean(values: Floats) -> float:
    """The mean over the last quarter of a run, which evens out minibatch noise."""
    late = values[-(len(values) // 4 + 1) :]
    return float((late / len(late)).sum())
