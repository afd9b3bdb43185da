"""The top curvature of a network's loss, by Lanczos's method on Hessian-vector products."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import CheckpointFunction

from ravine import checks
from ravine.torch import ranks
from ravine.torch.problem import LossFunction, Problem, check_batches, examples, one_pass
from ravine.torch.snapshot import RandomState, borrowed

Vector = list[Tensor]
Product = Callable[[Vector], Vector]

_DROPOUT = nn.modules.dropout._DropoutNd | nn.MultiheadAttention | nn.RNNBase
# Every function that this decorator wraps has the same code.
_ONLY_ONCE = once_differentiable(print).__code__


class NoSecondDerivativeError(ValueError):
    """The model uses an operation that PyTorch can differentiate only once."""


class Estimate(NamedTuple):
    value: float
    products: int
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

    Dropout layers are off, BatchNorm keeps its mode, and frozen parameters are left out. An
    iteration is one pass over `batches`, at about three times the cost of training on them. A model
    wrapped in DDP is measured on the batches of all ranks, so all must call this.

    >>> line = nn.Linear(1, 1, bias=False)  # the loss (3w)² has curvature 18
    >>> round(sharpness(line, nn.MSELoss(), [(torch.tensor([[3.0]]), torch.zeros(1, 1))]), 3)
    18.0
    """
    problem = Problem(model, loss_fn)
    check_batches("batches", batches)
    estimate = top_curvature(
        problem,
        problem.trainable,
        batches,
        tolerance=checks.positive("tolerance", tolerance),
        max_iterations=checks.count(
            "max_iterations", checks.positive("max_iterations", max_iterations)
        ),
        shared=isinstance(model, DistributedDataParallel),
    )
    if not estimate.converged:
        warnings.warn(
            f"The sharpness had not settled after {max_iterations} iterations, so "
            f"{estimate.value:.4g} may be too low. Raise max_iterations.",
            stacklevel=2,
        )
    return estimate.value


def top_curvature(
    problem: Problem,
    parameters: Sequence[Tensor],
    batches: Iterable[Any],
    *,
    tolerance: float,
    max_iterations: int,
    shared: bool,
) -> Estimate:
    with (
        borrowed(problem.modules, problem.device, [batches]) as randomness,
        _twice_differentiable(problem.model),
    ):
        random = torch.Generator().manual_seed(0)
        start = [
            torch.randn(p.shape, generator=random, dtype=_precise(p)).to(p.device)
            for p in parameters
        ]
        hessian = _Hessian(problem, parameters, batches, randomness, shared)
        return _lanczos(hessian.times, start, tolerance, max_iterations)


@contextlib.contextmanager
def _twice_differentiable(model: nn.Module) -> Iterator[None]:
    """Trade fast kernels for ones with a second derivative. `borrowed` resets the modules."""
    for module in model.modules():
        if isinstance(module, _DROPOUT):
            module.eval()
        if isinstance(module, nn.Embedding):
            module.sparse = False
    recurrent = any(isinstance(module, nn.RNNBase) for module in model.modules())
    with (
        torch.backends.cudnn.flags(enabled=False) if recurrent else contextlib.nullcontext(),
        sdpa_kernel(SDPBackend.MATH),
        torch.compiler.set_stance("force_eager"),
    ):
        yield


class _Hessian:
    def __init__(
        self,
        problem: Problem,
        parameters: Sequence[Tensor],
        batches: Iterable[Any],
        randomness: RandomState,
        shared: bool,
    ) -> None:
        self.problem, self.parameters, self.batches = problem, parameters, batches
        self.randomness, self.shared = randomness, shared
        # A single batch's graph serves every product. Several would not fit in memory together.
        single = isinstance(batches, Sequence) and len(batches) == 1
        self.kept = list(self._gradients()) if single else None

    def _gradients(self) -> Iterator[tuple[int, Sequence[Tensor | None]]]:
        # Every product must see the same shuffle, augmentation and noise.
        self.randomness.seed(0)
        for index, batch in enumerate(one_pass("batches", self.batches)):
            loss = self.problem.loss(batch)
            if not (self.shared or loss.isfinite()):
                raise ValueError(f"The loss is {loss.item()}, so it has no curvature.")
            if index == 0:
                _check_custom_functions(loss)
            yield (
                examples(batch) or 1,
                torch.autograd.grad(loss, self.parameters, create_graph=True, allow_unused=True),
            )

    def times(self, vector: Vector) -> Vector:
        total, count = [torch.zeros_like(part) for part in vector], 0.0
        for size, gradients in self.kept or self._gradients():
            count += size
            for part, product in zip(total, self._differentiate(gradients, vector), strict=False):
                if product is not None:
                    part.add_(product, alpha=size)
        if self.shared:
            ranks.average(total)
            [count] = ranks.mean([count], self.problem.device)
        return [part.div_(count) for part in total]

    def _differentiate(
        self, gradients: Sequence[Tensor | None], vector: Vector
    ) -> Sequence[Tensor | None]:
        # An unused parameter has no gradient, and one that enters linearly has a constant one.
        varying = [
            (g, v.to(g.dtype))
            for g, v in zip(gradients, vector, strict=True)
            if g is not None and g.requires_grad
        ]
        if not varying:
            return []
        outputs, directions = zip(*varying, strict=True)
        try:
            return torch.autograd.grad(
                outputs,
                self.parameters,
                directions,
                retain_graph=bool(self.kept),
                allow_unused=True,
            )
        except RuntimeError as error:
            if "not implemented" not in str(error):
                raise
            raise NoSecondDerivativeError(f"The model has no second derivative: {error}") from error


def _check_custom_functions(loss: Tensor) -> None:
    """PyTorch would silently take a `once_differentiable` function's second derivative as 0."""
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
        function = getattr(node, "_forward_cls", None)
        if function is CheckpointFunction:
            raise NoSecondDerivativeError(
                "Reentrant checkpointing has no second derivative. Pass use_reentrant=False."
            )
        backward = getattr(function, "backward", None)
        while backward is not None:
            if getattr(backward, "__code__", None) is _ONLY_ONCE:
                raise NoSecondDerivativeError(f"{node.name()} has no second derivative.")
            backward = getattr(backward, "__wrapped__", None)


def _lanczos(times: Product, start: Vector, tolerance: float, max_iterations: int) -> Estimate:
    """Only three vectors are kept. Losing orthogonality repeats eigenvalues, but invents none."""
    diagonal: list[float] = []
    beside: list[float] = []
    current, previous, norm = start, start, math.sqrt(_dot(start, start))
    for iteration in range(1, max_iterations + 1):
        torch._foreach_div_(current, norm)
        following = times(current)
        if beside:
            torch._foreach_sub_(following, previous, alpha=norm)
        diagonal.append(_dot(following, current))
        torch._foreach_sub_(following, current, alpha=diagonal[-1])
        norm = math.sqrt(_dot(following, following))
        if not math.isfinite(norm):
            raise ValueError("The loss or one of its first two derivatives is not finite here.")
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        # Some eigenvalue of the Hessian lies within this distance of the estimate.
        residual = norm * abs(vectors[-1, -1])
        if residual <= tolerance * max(abs(values[-1]), 1e-3 * abs(values[0])):
            return Estimate(float(values[-1]), iteration, converged=True)
        beside.append(norm)
        current, previous = following, current
    return Estimate(float(values[-1]), max_iterations, converged=False)


def _dot(left: Vector, right: Vector) -> float:
    return math.fsum((a.conj() * b).real.sum().item() for a, b in zip(left, right, strict=True))


def _precise(parameter: Tensor) -> torch.dtype:
    return torch.promote_types(parameter.dtype, torch.float32)
