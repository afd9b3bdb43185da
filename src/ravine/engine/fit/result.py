"""What a fit returns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ravine.display import Reported
from ravine.engine.fit.training import History, Hyperparameters, late_mean
from ravine.engine.loop.rows import Steps
from ravine.engine.outcome import Outcome
from ravine.objectives.objective import Floats
from ravine.objectives.table import Dataset, Feature, Scaling, TableLoss
from ravine.rules import Rule


@dataclass(frozen=True, eq=False)
class FitRun:
    """One method's run. Its arrays have a row for each entry of `recorded_steps`."""

    rule: Rule
    lr: float
    momentum: float
    outcome: Outcome
    steps_to_target: int | None
    steps_to_settle: int | None
    """The step from which the loss stays at the target. Under minibatch noise, always None."""
    predicted_steps: float | None
    """What theory expects at the best settings, from the condition number alone."""
    recorded_steps: Steps = field(repr=False)
    weights: Floats = field(repr=False)
    """In the coordinates of the objective that was descended."""
    coefficients: Floats = field(repr=False)
    """The same, in the columns' own units. Column 0 is the intercept."""
    losses: Floats = field(repr=False)
    excess: Floats = field(repr=False)
    """The losses less the lowest possible loss."""
    gradient_calls: Steps = field(repr=False)
    """How many gradients the rule had asked for. Tuning is not counted."""
    loss_calls: Steps = field(repr=False)

    @classmethod
    def of(
        cls,
        loss: TableLoss,
        rule: Rule,
        settings: Hyperparameters,
        history: History,
        outcome: Outcome,
        predicted_steps: float | None = None,
    ) -> "FitRun":
        return cls(
            rule=rule,
            lr=settings.lr,
            momentum=settings.momentum,
            outcome=outcome,
            steps_to_target=history.steps_to_target,
            steps_to_settle=history.steps_to_settle,
            predicted_steps=predicted_steps,
            recorded_steps=history.steps,
            weights=history.weights,
            coefficients=loss.coefficients(history.weights),
            losses=loss.lowest_loss + history.excess,
            excess=history.excess,
            gradient_calls=history.gradient_calls,
            loss_calls=history.loss_calls,
        )

    @property
    def method(self) -> str:
        return self.rule.name

    @property
    def label(self) -> str:
        return self.rule.label

    @property
    def steps(self) -> int:
        return int(self.recorded_steps[-1])

    @property
    def loss(self) -> float:
        return float(self.losses[-1])

    @property
    def takes_one_gradient_a_step(self) -> bool:
        return np.array_equal(self.gradient_calls, self.recorded_steps)

    def gradient_calls_at(self, step: int) -> int:
        """Between two recorded steps it is interpolated, which is exact for a steady count."""
        return round(float(np.interp(step, self.recorded_steps, self.gradient_calls)))


@dataclass(frozen=True, eq=False)
class RareFeature:
    feature: Feature
    index: int
    """Its column in a run's weights and coefficients."""
    best: float
    """The direct solver's coefficient."""
    progress: dict[str, Floats] = field(repr=False)
    """By method, the weight as a share of its best value at each recorded step."""

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def errors(self) -> dict[str, float]:
        """By method, the root-mean-square miss over the last quarter, as a share of the best."""
        return {
            method: float(np.sqrt(late_mean((shares - 1) ** 2)))
            for method, shares in self.progress.items()
        }

    @property
    def closest(self) -> str:
        errors = self.errors
        return min(errors, key=lambda method: errors[method])


@dataclass(frozen=True, eq=False)
class RareStudy:
    """Plain SGD, momentum and AdaGrad on the same minibatches, with indicators left at 0 and 1."""

    objective: TableLoss
    features: tuple[RareFeature, ...]
    """The rarest first."""
    runs: dict[str, FitRun]
    batch_size: int
    verdict: str


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Reported):
    objective: TableLoss
    runs: dict[str, FitRun]
    method: str
    """The method whose last weights are the result."""
    weights: Floats
    converged: bool
    """Whether every coefficient agrees with a direct solver's to six digits."""
    verdict: str
    target_loss: float
    """The loss that `steps_to_target` counts up to."""
    batch_size: int | None
    rare: RareStudy | None

    @property
    def data(self) -> Dataset:
        return self.objective.data

    @property
    def rows(self) -> int:
        return self.data.rows

    @cached_property
    def loss(self) -> float:
        """The mean squared error, or the log loss."""
        return self.objective.value(self.weights)

    @property
    def intercept(self) -> float:
        return float(self.objective.coefficients(self.weights)[0])

    @property
    def coefficients(self) -> dict[str, float]:
        """In the columns' own units. For a two-valued target, in log odds."""
        values = self.objective.coefficients(self.weights)[1:].tolist()
        return dict(zip(self.objective.coordinates[1:], values, strict=True))

    @property
    def condition_number(self) -> float:
        return self.objective.condition_number

    @cached_property
    def condition_numbers(self) -> dict[str, float]:
        """For standardised and for raw columns."""
        numbers = {}
        for scaling in (Scaling.STANDARD, Scaling.RAW):
            is_own = scaling is self.objective.scaling
            loss = self.objective if is_own else TableLoss(self.data, scaling)
            numbers[scaling.value] = loss.condition_number
        return numbers

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out and why, and how doubtful cells were read."""
        return self.objective.notes
