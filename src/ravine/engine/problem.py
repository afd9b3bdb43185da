"""What runs and sweeps share: a loss, a start, a number of steps, noise and a target."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import TypedDict

import numpy as np

from ravine import checks
from ravine.checks import Number
from ravine.engine.curvature import (
    curvature_downhill,
    hessian_is_costly,
    top_curvature,
)
from ravine.engine.minimum import Minimum, nearby_minimum
from ravine.objectives import Objective, resolve
from ravine.objectives.eigen import principal_axes
from ravine.objectives.objective import Floats
from ravine.objectives.objective import Progress as Progress
from ravine.rules.calling import Gradient, Oracle
from ravine.wording import counted

Start = Number | Sequence[Number] | Floats

DEFAULT_STEPS = 300
TARGET_SHARE = 1e-6
"""The default target leaves this share of the gap between the first loss and the minimum."""


class ProblemOptions(TypedDict, total=False):
    start: Start | None
    steps: int | None
    parameters: Mapping[str, Number] | None
    target: Number | None
    noise: Number
    seed: int
    batch_size: int | None


@dataclass(frozen=True, eq=False)
class Problem:
    objective: Objective
    given_start: tuple[Number, ...] | Floats
    steps: int
    noise: float
    seed: int
    given_target: float | None
    batch_size: int | None = None
    """How many of the loss's examples each gradient reads. None for all."""

    @cached_property
    def start(self) -> Floats:
        return np.asarray(self.given_start, dtype=float)

    @property
    def dimension(self) -> int:
        return len(self.given_start)

    @cached_property
    def first_loss(self) -> float:
        return float(self.objective.values(self.start[:, None])[0])

    @cached_property
    def minimum(self) -> Minimum | None:
        """The deepest known minimum, the nearest among equals; or else one found from the start."""
        if not (minima := self.objective.preset.minima):
            return nearby_minimum(self.objective, self.start) if minima is None else None
        known = np.array(minima, dtype=float)
        losses = self.objective.values(known.T)
        distances = np.abs(known - self.start).sum(axis=1)
        best = np.argmin(np.where(losses <= losses.min() + 1e-12, distances, np.inf))
        return Minimum(known[best], float(losses[best]), top_curvature(self.objective, known[best]))

    @cached_property
    def target(self) -> float | None:
        if self.given_target is not None:
            return self.given_target
        if self.minimum is None or not np.isfinite(self.first_loss):
            return self.objective.preset.target
        return self.minimum.loss + TARGET_SHARE * (self.first_loss - self.minimum.loss)

    @property
    def curvature(self) -> float | None:
        """The largest curvature at the minimum, which decides what is stable in the end."""
        return self.minimum.curvature if self.minimum else None

    @cached_property
    def principal_axes(self) -> tuple[Floats, Floats]:
        """The curvatures at the start, ascending, and a column for each one's direction."""
        return principal_axes(self.objective.hessian(self.start))

    @cached_property
    def steepest(self) -> float:
        """The largest curvature at the start, the minimum and between. It sets a safe step."""
        objective, start = self.objective, self.start
        curvatures = [top_curvature(objective, start), curvature_downhill(objective, start)]
        if objective.preset.minima or not hessian_is_costly(objective, self.dimension):
            curvatures.append(self.curvature)
        if known := [value for value in curvatures if value]:
            return max(known)
        slope = np.abs(self.objective.gradients(self.start[:, None])).max()
        scale = float(10 * slope / max(1, np.abs(self.start).max()))
        return scale if 0 < scale < np.inf else 1.0

    @property
    def is_deterministic(self) -> bool:
        """Whether the same position always gets the same gradient."""
        return not (self.noise or self.batch_size or self.objective.snapshot_count)

    @cached_property
    def snapshot_steps(self) -> list[int]:
        """For a loss that has snapshots. They are closest at first, where a path moves fastest."""
        last = (self.objective.snapshot_count or 2) - 1
        counts = range(min(last, self.steps) + 1)
        return [max(k, round(self.steps * (k / last) ** 2)) for k in counts]

    def noise_source(self) -> Callable[[int], Floats]:
        """A function that draws the noise on the next so many gradients, with a row for each.
        The draws depend on the seed alone."""
        if not self.noise:
            return lambda count: np.zeros((count, self.dimension))
        random = np.random.default_rng(self.seed)
        return lambda count: self.noise * random.standard_normal((count, self.dimension))

    def oracles(self) -> Iterator[Oracle]:
        """For each update in turn, what a rule may ask. However often it asks, an update has one
        batch and one draw of noise, and the noise is on the gradient alone."""
        if self.batch_size:
            return self.oracles_on(self.objective.batches(self.batch_size, self.seed))
        return self._noisy(repeat(Oracle(self.objective.gradients, self.objective.values)))

    def oracles_on(self, batches: Iterable[object]) -> Iterator[Oracle]:
        return self._noisy(_on_batch(self.objective, batch) for batch in batches)

    def _noisy(self, oracles: Iterator[Oracle]) -> Iterator[Oracle]:
        draw_noise = self.noise_source()
        for oracle in oracles:
            if self.noise:
                yield Oracle(partial(_with_noise, oracle.gradients, draw_noise(1).T), oracle.values)
            else:
                yield oracle


def _on_batch(objective: Objective, batch: object) -> Oracle:
    return Oracle(
        partial(objective.batch_gradients, batch=batch),
        partial(objective.batch_values, batch=batch),
    )


def _with_noise(gradient: Gradient, noise: Floats, points: Floats) -> Floats:
    return np.asarray(gradient(points) + noise)


def _batch_size(loss: Objective, given: object) -> int | None:
    if loss.snapshot_count:
        raise ValueError(f"{loss.name:.100} takes the batches that it was given, so no batch_size.")
    if loss.example_count is None:
        raise ValueError("batch_size is for a loss over data, such as a network or a table.")
    size = checks.count("batch_size", checks.positive("batch_size", given))
    return size if size < loss.example_count else None


def _start(loss: Objective, given: Floats | None) -> tuple[Number, ...] | Floats:
    names, own = loss.coordinates, loss.preset.start
    if given is None and isinstance(own, np.ndarray):
        return own  # It may have millions of numbers, which the loss has checked.
    if given is None and not (own or names):
        raise ValueError("Give a start: it tells how many coordinates your functions take.")
    position = tuple((own or (1,) * len(names)) if given is None else given)
    if names and len(position) != len(names):
        raise ValueError(
            f"start has {counted(len(position), 'number')}, but {loss.name:.100} has "
            f"{counted(len(names), 'coordinate')}: {', '.join(names):.100}."
        )
    for coordinate in position:
        checks.finite("start", coordinate)
    return position


def make_problem(
    objective: str | Objective,
    start: Start | None = None,
    steps: int | None = None,
    parameters: Mapping[str, Number] | None = None,
    target: Number | None = None,
    noise: Number = 0,
    seed: int = 0,
    batch_size: int | None = None,
) -> Problem:
    given = None if start is None else np.array(start, dtype=object, ndmin=1)
    if given is not None and (given.ndim > 1 or not given.size):
        raise ValueError("start must be a number, or a flat list with one for each coordinate.")
    loss = resolve(objective, parameters, None if given is None else given.size)
    position = _start(loss, given)
    problem = Problem(
        loss,
        position,
        checks.count("steps", (loss.preset.steps or DEFAULT_STEPS) if steps is None else steps),
        checks.non_negative("noise", noise),
        checks.count("seed", seed),
        None if target is None else checks.finite("target", target),
        None if batch_size is None else _batch_size(loss, batch_size),
    )
    # Later on, an exception counts as leaving the domain. Here it shows a faulty function.
    if given is not None or not loss.snapshot_count:
        with np.errstate(all="ignore"):
            loss.value(problem.start)
            loss.gradient(problem.start)
    return problem
