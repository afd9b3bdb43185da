"""The contract that every loss keeps. The engine asks a loss these things, and never what it is.

`Objective` answers them all from a user's two functions. A kind overrides what it knows better.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ravine.checks import Number
from ravine.objectives.domain import ShapeError, is_domain_error, or_non_finite
from ravine.objectives.rows.examples import Examples
from ravine.program.code import Program
from ravine.program.expression import variable
from ravine.rules import Rule
from ravine.wording import counted

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Progress = Callable[[int, int], None]
"""Called now and then with the work done and the whole work."""

ADAPTIVE_LR = 0.01
GIVES_NAN = "it gives NaN"
# With more coordinates, a product of matrices is quicker than compiling its terms.
_MOST_TRACED = 32


@dataclass(frozen=True)
class Preset:
    """Good settings for an objective. What is None is chosen from the curvature, or unknown."""

    start: tuple[float, ...] | Floats | None = None
    lr: Number | None = None
    lookahead_lr: Number | None = None
    """For the methods that look ahead, where `lr` is past their lower limit."""
    momentum: Number | None = None
    steps: int | None = None
    target: float | None = None
    view: tuple[tuple[float, float], ...] | None = None
    minima: tuple[tuple[float, ...], ...] | None = None
    """Empty where it is no use searching for one."""
    description: str | None = None
    sweep_size: int = 64
    """How many values a sweep takes along each axis."""
    sweep_span: tuple[float, float] | None = None
    """A sweep's least and largest step size, as multiples of the default one."""
    runaway: float | None = None
    """For a loss that seldom overflows: a run has diverged at this × (1 + its first loss)."""


NO_PRESET = Preset()


class Traced(NamedTuple):
    """A loss as programs. Each takes the coordinates, and then the parameters."""

    value: Program
    gradient: Program
    parameters: Sequence[Number] = ()
    is_exact: bool = False
    """Whether the programs define the loss, so that they can also be run in exact fractions.
    Only then does a single run use them, in `FormulaDescent`."""


class Training(Protocol):
    """One run's batches, on a loss that has snapshots. It also holds the run's *buffers*: whatever
    training changes besides the coordinates, such as BatchNorm's running statistics."""

    def __iter__(self) -> Iterator[Any]:
        """Without end, for each update: what `batch_values` and `batch_gradients` take."""

    def resumed(self) -> AbstractContextManager[None]:
        """Around several updates, so that the loss sets itself up for this run only once."""

    def buffers(self) -> Floats: ...

    def close(self) -> None: ...


class Objective:
    """A loss from two functions of a position, which is a NumPy array of shape (d,).

    >>> bowl = Objective(lambda x: x @ x / 2, lambda x: x)
    >>> bowl.value([3, 4])
    12.5
    """

    # What it costs, and how far it is to be trusted.
    costly: bool = True
    """Whether a gradient takes so long that few should be spent off a run's path."""
    has_own_kernel: bool = False
    """Whether its gradients are compiled. Threads may then share it, and it gives the same bits on
    every machine."""
    is_gradient_known_right: bool = False
    """If not, the gradient is checked against the value's slope."""
    snapshot_count: int | None = None
    """For a loss too large to follow at every step: at how many steps a run keeps and scores its
    position. Such a run takes its batches from `begin_training`, and spends nothing off its
    path. A point for `values`, `metrics` or `sharpness` may have a run's buffers after it."""
    precision: np.dtype[Any] = np.dtype(float)
    """Of the snapshots, and of the arithmetic that leads to them."""
    borrows_users_objects: bool = False
    """Whether its work changes them for a moment. The lab then works only between cells."""

    # Its shape.
    is_quadratic: bool = False
    """Whether its Hessian is the same everywhere."""
    is_indefinite: bool = False
    """Whether it is known to curve down in some direction at every point."""
    typical_move: float = 1.0
    """How far a coordinate has to go. It scales the default steps of the adaptive methods."""
    matrices: Sequence[NDArray[np.intp]] | None = None
    """The places of its weight matrices among the coordinates, if it has such a thing."""

    # Its data.
    example_count: int | None = None
    """How many examples it is a mean over, if it can be taken in batches."""
    metric_names: tuple[str, ...] = ()
    """What `metrics` measures besides the loss. `held_out_X` is X on data that is never trained on,
    and is drawn beside it."""

    # What can be shown of it.
    shows_coordinates: bool = True
    """Whether a single coordinate means something to a reader, as a network's weight does not.

    If not, reports and figures show no positions. The lab then takes its runs to be long: it keeps
    few of their rows, streams and caches each method's run, and tunes only step sizes.
    """
    reads_as_formula: bool = False
    """Whether `reading` is a formula, which a figure typesets."""
    contour_points: int = 61
    """At how many points along each side of a contour map the loss is worth evaluating."""

    def __init__(
        self,
        value: Callable[[Floats], Any],
        gradient: Callable[[Floats], Any],
        *,
        name: str = "custom",
        coordinates: Sequence[str] | None = None,
        preset: Preset = NO_PRESET,
    ) -> None:
        if not (callable(value) and callable(gradient)):
            raise ValueError("An Objective takes two functions: the value and the gradient.")
        self._value, self._gradient = value, gradient
        self.name = self.reading = name
        self.coordinates = tuple(coordinates or ())
        """Empty when the start decides the number of coordinates."""
        self.parameters: Mapping[str, Number] = {}
        self.preset = preset

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.reading}>"

    @property
    def traced(self) -> Traced | None:
        """The loss as programs, if it should be compiled."""
        return None

    def regression_rows(self, batch_size: int | None) -> Examples | None:
        """Rows that have the loss's gradient, for a kernel to read, if it is a regression."""
        return None

    def batches(self, size: int, seed: int) -> Iterator[Any]:
        """Without end, for each update: what `batch_values` and `batch_gradients` take."""
        raise self._no_batches()

    def batch_values(self, points: Floats, batch: Any) -> Floats:
        """`values`, of the loss on one batch. Only a rule that takes `loss` asks for them."""
        raise self._no_batches()

    def batch_gradients(self, points: Floats, batch: Any) -> Floats:
        """`gradients`, of the loss on one batch."""
        raise self._no_batches()

    def begin_training(self, seed: int, steps: int) -> Training:
        raise ValueError(
            f"{self.name:.100} sets snapshot_count, so it must also write begin_training."
        )

    def _no_batches(self) -> ValueError:
        if not self.example_count:
            return ValueError(f"{self.name:.100} has no examples to take in batches.")
        return ValueError(
            f"{self.name:.100} sets example_count, so it must also write batches, batch_values "
            "and batch_gradients."
        )

    def metrics(self, points: Floats) -> dict[str, Floats]:
        """The `losses` at each column of `points`, and each of `metric_names`."""
        return {"losses": self.values(points)}

    def describe_metrics(self, x: Floats) -> str | None:
        """How well this position does, apart from its loss, as a clause."""
        return None

    def describe_start(self, x: Floats) -> str | None:
        """This start in words, if it has a better name than its coordinates."""
        return None

    def describe_examples(self) -> str | None:
        """What it is trained on, such as "200 points", if `reading` does not say enough."""
        return None

    def describe_scoring(self) -> str | None:
        """The sample that its losses are a mean over, if they are not over all its data."""
        return None

    def showing_progress(
        self, title: str, given: Progress | None
    ) -> AbstractContextManager[Progress | None]:
        """Around long work: the caller's own `progress`, or else the loss's, if it shows any."""
        return nullcontext(given)

    def random_start(self, seed: int) -> Floats | None:
        """A start as the loss would draw it, if it draws them."""
        return None

    @property
    def draws_start(self) -> bool:
        return self.random_start(0) is not None

    def step_size(self, rule: Rule, batch_size: int | None = None) -> Number | None:
        """The default for this rule. None leaves it to the curvature."""
        rules_own: Number | None = rule.settings["lr"]
        if rule.adaptive:
            return (rules_own or ADAPTIVE_LR) * self.typical_move
        if rules_own:
            return rules_own
        if rule.looks_ahead and self.preset.lookahead_lr:
            return self.preset.lookahead_lr
        return self.preset.lr

    def coordinate_names(self, dimension: int) -> tuple[str, ...]:
        return self.coordinates or default_names(dimension)

    # Both directions copy: a user's function may edit its argument, or reuse its result.
    def value(self, x: ArrayLike) -> float:
        value = self._value(np.array(x, dtype=float, ndmin=1))
        if isinstance(value, float):
            return float(value)
        value = _real("value", value)
        if value.size != 1:
            raise ShapeError(f"The value must be one number, but has shape {value.shape}.")
        return float(value.item())

    def gradient(self, x: ArrayLike) -> Floats:
        x = np.array(x, dtype=float, ndmin=1)
        gradient = _real("gradient", self._gradient(x))
        if gradient.size != x.size:
            raise ShapeError(f"The gradient has {gradient.size} entries, but x has {x.size}.")
        return gradient.reshape(x.shape)

    def values(self, points: Floats) -> Floats:
        """The loss at each column of `points`, which has shape (d, n). NaN where undefined."""
        with np.errstate(all="ignore"):
            return np.array([or_non_finite(self.value, x) for x in points.T], dtype=float)

    @np.errstate(all="ignore")
    def gradients(self, points: Floats) -> Floats:
        gradients = np.empty(points.shape)
        for column in range(points.shape[1]):
            gradients[:, column] = or_non_finite(self.gradient, points[:, column])
        return gradients

    def values_and_gradients(self, points: Floats) -> tuple[Floats, Floats]:
        """For a loss that finds the two together more cheaply."""
        return self.values(points), self.gradients(points)

    def hessian(self, x: ArrayLike) -> Floats:
        hessian: Floats = self.hessians(np.array(x, dtype=float).reshape(-1, 1))[0]
        return hessian

    def hessians(self, points: Floats) -> Floats:
        """Shape (n, d, d)."""
        return self._differenced_hessians(points, 2.0**-23)

    def hessian_product(self, x: Floats) -> Callable[[Floats], Floats] | None:
        """The Hessian at x times a vector, if it has a better way than differences of gradients."""
        return None

    def sharpness(self, x: Floats) -> float | None:
        """The Hessian's largest eigenvalue, if it has its own way to find that."""
        return None

    def _differenced_hessians(self, points: Floats, spacing: Any) -> Floats:
        d, n = points.shape
        # Powers of two, so that x ± h is exact.
        h = np.ldexp(spacing, np.frexp(np.maximum(np.abs(points), 0.5))[1])
        shifts = np.eye(d)[:, :, None] * h
        ahead, behind = (
            self.gradients((points[:, None] + sign * shifts).reshape(d, -1)) for sign in (1, -1)
        )
        with np.errstate(all="ignore"):
            hessians = ((ahead - behind).reshape(d, d, n) / (2 * h)).T
            return np.asarray((hessians + hessians.transpose(0, 2, 1)) / 2)

    def undefined_at(self, points: Floats) -> Mask:
        """Where the loss or its gradient does not exist, as against being too large to hold.

        The judge asks this of each point that ended a run, so here a bug's error is raised.
        """
        return np.array([self.why_undefined(x) is not None for x in points.T], dtype=bool)

    def why_undefined(self, x: Floats) -> str | None:
        """The error that the functions raise at x, or `GIVES_NAN`. None if it is defined there."""
        # Plain Python floats overflow without a sign of it.
        overflowed = not np.abs(x).max() < 1e30
        try:
            with np.errstate(all="ignore"):
                if np.isfinite(self.value(x)) and np.isfinite(self.gradient(x)).all():
                    return None
            # Once more, to tell whether an overflow was the cause.
            with np.errstate(all="ignore", over="raise"):
                if np.isfinite(self.value(x)):
                    self.gradient(x)
        except (OverflowError, FloatingPointError):
            return None
        except (ZeroDivisionError, ValueError) as error:
            if not is_domain_error(error) and np.isfinite(x).all():
                error.add_note(f"Ravine called this function with x = {x}.")
                raise
            return None if overflowed else f"{type(error).__name__}: {error}"
        return None if overflowed else GIVES_NAN


class Vectorised(Objective):
    """A loss that writes `values` and `gradients` itself, for many points at once."""

    costly = False
    is_gradient_known_right = True

    def __init__(self, name: str, coordinates: Sequence[str], preset: Preset) -> None:
        super().__init__(
            self.value, self.gradient, name=name, coordinates=coordinates, preset=preset
        )

    @cached_property
    def traced(self) -> Traced | None:
        if not self.is_quadratic or len(self.coordinates) > _MOST_TRACED:
            return None
        nodes = [variable() for _ in self.coordinates]
        point: Any = np.array(nodes)[:, None]
        value: Any = self.values(point)
        gradient: Any = self.gradients(point)
        return Traced(Program(nodes, [*value]), Program(nodes, [*gradient[:, 0]]))

    def column(self, x: ArrayLike) -> Floats:
        if len(column := np.array(x, dtype=float).reshape(-1, 1)) != len(self.coordinates):
            have = counted(len(self.coordinates), "coordinate")
            raise ValueError(f"This loss has {have}, not {len(column):,}.")
        return column

    def value(self, x: ArrayLike) -> float:
        return float(self.values(self.column(x))[0])

    def gradient(self, x: ArrayLike) -> Floats:
        return self.gradients(self.column(x))[:, 0]

    def undefined_at(self, points: Floats) -> Mask:
        return np.zeros(points.shape[1], dtype=bool)


def _real(what: str, result: Any) -> Floats:
    if result is None:
        raise ShapeError(f"The {what} function returned None.")
    return np.array(result, dtype=float)


def default_names(dimension: int) -> tuple[str, ...]:
    if dimension <= 3:
        return ("x", "y", "z")[:dimension]
    return tuple(f"x{index}" for index in range(1, dimension + 1))
