"""Hessian-vector products of the mean loss, by autograd and by differences of gradients."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ravine.torch import ranks
from ravine.torch.snapshot import DataState, Snapshot, borrowed, registered, reset_workers
from ravine.torch.task import TrainingTask, one_pass

Vector = list[Tensor]

NOT_FINITE = "The loss or one of its first two derivatives is not finite here."

_WITH_DROPOUT = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
    nn.MultiheadAttention,
    nn.RNNBase,
)
# A difference's step, as a share of the weights' length, and the relative error it may have.
_STEP = {torch.float64: 1e-9, torch.float32: 1e-3}
_TOLERANCE = {torch.float64: 1e-3, torch.float32: 3e-2}
_LONGEST_STEP = 2e-3
# Zero biases on blank pixels sit exactly on a ReLU's kink. This share moves them off it.
_NUDGE = 1e-5
# Stands in for the size of weights that are all zero.
_USUAL_WEIGHT = 0.02


class NotSmoothError(ValueError):
    """No step gives a difference to trust: the gradient jumps, or rounding hides its change."""


def switch_off_dropout(modules: Iterable[nn.Module]) -> None:
    for module in modules:
        if isinstance(module, _WITH_DROPOUT) and module.training:
            module.eval()


@contextlib.contextmanager
def measuring(
    task: TrainingTask, parameters: Sequence[Tensor], batches: Iterable[Any], across_ranks: bool
) -> Iterator["MeanLoss"]:
    """Borrow the model, without dropout, and with kernels that have a second derivative."""
    modules = task.reachable.modules
    recurrent = any(isinstance(module, nn.RNNBase) for module in modules)
    cudnn_runs_it = recurrent and task.device.type == "cuda" and torch.backends.cudnn.enabled
    with (
        borrowed(task.reachable, task.device),
        sdpa_kernel(SDPBackend.MATH),
        torch.compiler.set_stance("force_eager"),
    ):
        switch_off_dropout(modules)
        for module in modules:
            if isinstance(module, nn.Embedding) and module.sparse:
                module.sparse = False
        try:
            # Not `cudnn.flags`, which resets every other switch and fails on the newer ones.
            if cudnn_runs_it:
                torch.backends.cudnn.enabled = False
            yield MeanLoss(task, parameters, batches, across_ranks)
        finally:
            if cudnn_runs_it:
                torch.backends.cudnn.enabled = True


class MeanLoss:
    """The loss over all batches as a function of the weights alone: every pass is the same."""

    def __init__(
        self,
        task: TrainingTask,
        parameters: Sequence[Tensor],
        batches: Iterable[Any],
        across_ranks: bool,
    ) -> None:
        self.task, self.parameters = task, parameters
        self.passes = 0
        self._batches, self._across_ranks = batches, across_ranks
        self._data_state = DataState(task.device, task.reachable)
        self._start = Snapshot(task.reachable)
        self._kept_gradients: list[tuple[float, Sequence[Tensor | None]]] = []

    def direction(self, seed: int) -> Vector:
        """Random, and the same on every device and rank."""
        random = torch.Generator().manual_seed(seed)
        return [
            torch.randn(p.shape, generator=random, dtype=_wider(p.dtype), device="cpu").to(p.device)
            for p in self.parameters
        ]

    def gradient(self, point: Vector) -> Vector:
        """At other values of the parameters, and in their precision."""
        leaves = _leaves(point)
        total_weight = 0.0
        for weight, loss in self._losses(leaves):
            # Reentrant checkpointing allows `backward`, but not `autograd.grad`.
            (weight * loss).backward()  # type: ignore[no-untyped-call]
            total_weight += weight
        total = [torch.zeros_like(part) for part in point]
        _accumulate(total, 1, [leaf.grad for leaf in leaves])
        return self._mean(total, total_weight)

    def hessian_times(self, vector: Vector, point: Vector | None = None) -> Vector:
        """By autograd, at the model's own values unless others are given."""
        leaves = _leaves(point) if point else None
        inputs = leaves or self.parameters
        gradients: Iterable[tuple[float, Sequence[Tensor | None]]] = (
            (weight, torch.autograd.grad(loss, inputs, create_graph=True, allow_unused=True))
            for weight, loss in self._losses(leaves)
        )
        # A single batch's graph serves every product. Several would not fit in memory together.
        keep_graph = not point and isinstance(self._batches, Sequence) and len(self._batches) == 1
        if keep_graph:
            if not self._kept_gradients:
                self._kept_gradients = list(gradients)
            gradients = self._kept_gradients
        total = [torch.zeros_like(part) for part in point or vector]
        total_weight = 0.0
        for weight, gradient in gradients:
            total_weight += weight
            outputs, directions = [], []
            for part, direction in zip(gradient, vector, strict=True):
                # An unused parameter has no gradient, and one that enters linearly a constant one.
                if part is not None and part.requires_grad:
                    outputs.append(part)
                    directions.append(direction.to(part.dtype))
            if outputs:
                product = torch.autograd.grad(
                    outputs, inputs, directions, retain_graph=keep_graph, allow_unused=True
                )
                _accumulate(total, weight, product)
        return self._mean(total, total_weight)

    def _losses(self, leaves: Vector | None) -> Iterator[tuple[float, Tensor]]:
        """One pass: each batch's weight and loss, with `leaves` in place of the parameters."""
        self.passes += 1
        self._start.restore()
        reset_workers(self.task.reachable.persistent_loaders)
        self._data_state.restore_seeded()
        mode: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if leaves:
            substitutes = dict(zip(self.parameters, leaves, strict=True))
            mode = _SubstituteTensors(self.task, substitutes, precision=leaves[0].real.dtype)
        for index, batch in enumerate(one_pass("batches", self._batches)):
            with mode:
                loss, weight, _ = self.task.evaluate(batch, index)
            # A batch that is all padding has no mean.
            if weight:
                if not (self._across_ranks or loss.isfinite()):
                    raise ValueError(f"The loss is {loss.item()}, so it has no curvature.")
                yield weight, loss

    def _mean(self, total: Vector, weight: float) -> Vector:
        if self._across_ranks:
            ranks.average(total)
            [weight] = ranks.mean([weight], self.task.device)
        return [part.div_(weight) for part in total]


class FiniteDifferences:
    """Products from the change in the gradient over a tiny step."""

    def __init__(self, loss: MeanLoss, precision: torch.dtype, attempts: int = 8) -> None:
        self._loss, self._attempts = loss, attempts
        self._tolerance = _TOLERANCE[precision]
        point = [p.detach().to(_wider(p.dtype, precision)) for p in loss.parameters]
        self._point = [
            part + _NUDGE * (part.abs().mean() + 1e-3) * nudge
            for part, nudge in zip(point, loss.direction(3), strict=True)
        ]
        count = sum(part.numel() for part in point)
        weights_length = max(length(self._point), _USUAL_WEIGHT * math.sqrt(count))
        self._step = _STEP[precision] * weights_length
        self._longest_step = _LONGEST_STEP * weights_length
        self._gradient = loss.gradient(self._point)
        gradient_length = length(self._gradient)
        if not math.isfinite(gradient_length):
            raise ValueError(NOT_FINITE)
        self._least_change = 10 * torch.finfo(precision).eps * gradient_length / self._tolerance
        # The most that a product has stretched its vector. A small product's error is judged by it.
        self._largest_gain = 0.0

    def times(self, vector: Vector) -> Vector:
        """A step may cross a kink. So try forwards, backwards, then shorter, until two agree."""
        earlier: list[Vector] = []
        size = length(vector)
        for _ in range(self._attempts):
            shortenings, is_backwards = divmod(len(earlier), 2)
            step = self._step / 4**shortenings / size
            if is_backwards:
                step = -step
            moved = self._loss.gradient(add_scaled(self._point, step, vector))
            change = add_scaled(moved, -1, self._gradient)
            # A large gradient's rounding can hide its change. The first product sets the step.
            is_first = not (self._largest_gain or earlier)
            if is_first and length(change) <= self._least_change:
                self._step *= 100
                if self._step > self._longest_step:
                    break
                continue
            product = [part.div_(step) for part in change]
            if any(self.agree(product, other, size * self._largest_gain) for other in earlier):
                self._largest_gain = max(self._largest_gain, length(product) / size)
                return product
            earlier.append(product)
        raise NotSmoothError("The gradient does not change smoothly, so the loss has no curvature.")

    def by_autograd(self, vector: Vector) -> Vector:
        return self._loss.hessian_times(vector, self._point)

    def agree(self, left: Vector, right: Vector, size: float = 0.0) -> bool:
        return length(add_scaled(left, -1, right)) <= self._tolerance * max(length(left), size)


class _SubstituteTensors(TorchFunctionMode):
    """Runs the model on other tensors, with no arithmetic below their precision.

    The user's own tensors are not converted, since that would cut DDP's hooks off them.
    """

    def __init__(
        self, task: TrainingTask, substitutes: dict[Tensor, Tensor], precision: torch.dtype
    ) -> None:
        super().__init__()
        self._substitutes, self._precision = substitutes, precision
        for module in task.reachable.modules:
            for name, tensor in registered(module).items():
                if nn.parameter.is_lazy(tensor):
                    continue
                if tensor not in substitutes and tensor.is_floating_point():
                    value = tensor.detach().to(_wider(tensor.dtype, precision))
                    is_parameter = isinstance(tensor, nn.Parameter)
                    substitutes[tensor] = (
                        nn.Parameter(value, requires_grad=False) if is_parameter else value
                    )
                if tensor in substitutes:
                    # A frozen module refuses. Its tensors are still replaced in each operation.
                    with contextlib.suppress(AttributeError):
                        setattr(module, name, substitutes[tensor])

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in (Tensor.float, Tensor.half, Tensor.bfloat16):
            func, args = Tensor.to, (*args, self._precision)
        named = {name: self._widened(value) for name, value in (kwargs or {}).items()}
        result = func(*map(self._widened, args), **named)
        return self._widened(result) if isinstance(result, Tensor) else result

    def _widened(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            value = self._substitutes.get(value, value)
            return value.to(self._widened(value.dtype))
        if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
            return _wider(value, self._precision)
        if type(value) in (list, tuple):
            return type(value)(map(self._widened, value))
        return value


def dot(left: Vector, right: Vector) -> float:
    return sum((a.conj() * b).real.sum().item() for a, b in zip(left, right, strict=True))


def length(vector: Vector) -> float:
    return math.sqrt(dot(vector, vector))


def add_scaled(left: Vector, factor: float, right: Vector) -> Vector:
    return [a.add(b, alpha=factor) for a, b in zip(left, right, strict=True)]


def _accumulate(total: Vector, weight: float, parts: Sequence[Tensor | None]) -> None:
    for sum_so_far, part in zip(total, parts, strict=True):
        if part is not None:
            sum_so_far.add_(part, alpha=weight)


def _leaves(point: Vector) -> Vector:
    return [nn.Parameter(part.clone()) for part in point]


def _wider(dtype: torch.dtype, least: torch.dtype = torch.float32) -> torch.dtype:
    return torch.promote_types(dtype, least)
