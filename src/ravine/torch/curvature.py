"""The top curvature of a network's loss, by Lanczos's method on Hessian-vector products."""

import contextlib
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ravine import checks
from ravine.torch.hessian import (
    NOT_FINITE,
    FiniteDifferences,
    MeanLoss,
    NotSmoothError,
    Vector,
    add_scaled,
    dot,
    length,
    measuring,
)
from ravine.torch.task import LossFunction, TrainingTask, check_batches

Product = Callable[[Vector], Vector]

_MOST_PRODUCTS = 30


class Estimate(NamedTuple):
    value: float
    converged: bool


def sharpness(
    model: nn.Module,
    loss_fn: LossFunction,
    batches: Iterable[Any],
    *,
    tolerance: float = 1e-3,
    max_iterations: int = 100,
) -> float:
    """The largest eigenvalue of the Hessian of the mean loss over all of `batches`.

    Dropout layers are off, BatchNorm keeps its mode, and frozen parameters are left out. The loss's
    own parameters count, as they do in `tune`. An iteration is one pass over `batches`, at about
    three times the cost of training on them. A model wrapped in DDP is measured on the batches of
    all ranks, so all must call this.

    >>> line = nn.Linear(1, 1, bias=False)  # the loss (3w)² has curvature 18
    >>> round(sharpness(line, nn.MSELoss(), [(torch.tensor([[3.0]]), torch.zeros(1, 1))]), 3)
    18.0
    """
    check_batches("batches", batches)
    task = TrainingTask(model, loss_fn, batches)
    tolerance = checks.positive("tolerance", tolerance)
    most = checks.count("max_iterations", checks.positive("max_iterations", max_iterations))
    across_ranks = isinstance(model, DistributedDataParallel)
    with measuring(task, task.trainable, batches, across_ranks) as loss:
        estimate = _lanczos(_trusted_product(loss), loss.direction(0), tolerance, most)
    if not estimate.converged:
        warnings.warn(
            f"The sharpness had not settled after {max_iterations} iterations, so "
            f"{estimate.value:.4g} may be too low. Raise max_iterations.",
            stacklevel=2,
        )
    return estimate.value


class CurvatureGauge:
    """For many measurements of one loss. Once autograd has been confirmed, it is trusted."""

    def __init__(self, task: TrainingTask, batches: Iterable[Any], tolerance: float) -> None:
        self._task, self._batches, self._tolerance = task, batches, tolerance
        self._trusts_autograd = False

    def measure(self) -> float:
        """At the model's present weights. NaN where `sharpness` would refuse."""
        with measuring(self._task, self._task.trainable, self._batches, False) as loss:
            try:
                times = loss.hessian_times if self._trusts_autograd else _trusted_product(loss)
                self._trusts_autograd = times == loss.hessian_times
                return _lanczos(times, loss.direction(0), self._tolerance, _MOST_PRODUCTS).value
            except ValueError:
                return math.nan


def rough_curvature(
    task: TrainingTask, parameters: Sequence[Tensor], batch: Any, products: int
) -> tuple[float, int]:
    """A quick estimate on all ranks' batches, or 0 if there is none, and the gradients it took."""
    with measuring(task, parameters, [batch], across_ranks=True) as loss:
        try:
            times = FiniteDifferences(loss, torch.float64, attempts=2).times
            return _lanczos(times, loss.direction(0), 0.1, products).value, loss.passes
        except Exception as error:
            if not _is_about_precision(error):
                raise
            return 0.0, loss.passes


def _trusted_product(loss: MeanLoss) -> Product:
    """Autograd's product if differences of gradients confirm it, and otherwise those differences.

    Some operations have no second derivative, and some have a wrong one without saying so.
    """
    first, second = loss.direction(1), loss.direction(2)
    # Some devices and kernels have no float64.
    for precision in (torch.float64, torch.float32):
        try:
            differences = FiniteDifferences(loss, precision)
            times_first = differences.times(first)
            break
        except Exception as error:
            if precision == torch.float64 and _is_about_precision(error):
                continue
            if isinstance(error, NotSmoothError):
                # The loss is linear, or a ReLU's kinks leave nothing to compare with in float32.
                return loss.hessian_times
            raise

    with contextlib.suppress(RuntimeError):  # Autograd has no second derivative.
        if differences.agree(times_first, differences.by_autograd(first)):
            return loss.hessian_times

    # A Hessian is symmetric. What a detached term leaves of one is not.
    times_second = differences.times(second)
    asymmetry = abs(dot(second, times_first) - dot(first, times_second))
    is_symmetric = asymmetry <= 1e-3 * (length(times_first) + length(times_second))
    if precision == torch.float64 and is_symmetric:
        return differences.times
    raise ValueError(
        "The second derivative disagrees with how the gradient changes, so the sharpness "
        "would be wrong. Does the loss detach a term, as spectral_norm does in training, "
        "or use a custom backward pass?"
    )


def _is_about_precision(error: Exception) -> bool:
    """No exception class says that a kernel or a device lacks float64, or the memory for it."""
    named = re.search(r"(?i)double|float|fp\d|type|precision|memory", str(error))
    return bool(named) or isinstance(error, NotSmoothError | AssertionError)


def _lanczos(times: Product, start: Vector, tolerance: float, max_iterations: int) -> Estimate:
    """The largest eigenvalue, by the three-term recurrence.

    Each vector is as large as the model, so no basis is kept to orthogonalise against. Losing
    orthogonality repeats eigenvalues, but invents none.
    """
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    previous = residual = start
    beta = length(start)
    for _ in range(max_iterations):
        current = [part / beta for part in residual]
        residual = times(current)
        if off_diagonal:
            residual = add_scaled(residual, -beta, previous)
        alpha = dot(residual, current)
        residual = add_scaled(residual, -alpha, current)
        beta = length(residual)
        if not math.isfinite(beta):
            raise ValueError(NOT_FINITE)
        diagonal.append(alpha)
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(off_diagonal, -1))
        lowest, top = float(values[0]), float(values[-1])
        # Some eigenvalue of the Hessian lies within this distance of `top`.
        error = beta * abs(vectors[-1, -1])
        if error <= tolerance * max(abs(top), 1e-3 * abs(lowest)):
            return Estimate(top, converged=True)
        off_diagonal.append(beta)
        previous = current
    return Estimate(top, converged=False)
