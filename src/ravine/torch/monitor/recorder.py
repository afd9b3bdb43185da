"""The monitor: hooks on an optimizer's step that record, and change nothing."""

import math
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn

from ravine import checks, theory
from ravine.display import Drawn
from ravine.torch.curvature import sharpness
from ravine.torch.monitor import products, signals, verdicts
from ravine.torch.monitor.evidence import Evidence
from ravine.torch.monitor.history import Row, Thinned
from ravine.torch.monitor.verdicts import Report, Verdict
from ravine.torch.optimizers import SGD
from ravine.torch.problem import LossFunction

COLUMNS = (
    "step",
    "lr",
    "loss",
    "gradient_norm",
    "velocity_norm",
    "cosine",
    "terminal_share",
    "sharpness",
    "stability_bound",
)


class Monitor(Drawn):
    """Records every step of Ravine's or torch's SGD from now until `close()`. Steps count from 1.

    Args:
        model: gives parameters their names in the report. So does an optimizer that was made from
            `model.named_parameters()`.
        max_rows: the history's size. A longer run is thinned evenly. Verdicts use every step.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        model: nn.Module | None = None,
        *,
        max_rows: int = 4096,
    ) -> None:
        if not isinstance(optimizer, torch.optim.SGD):
            raise ValueError(
                f"Monitor reads Ravine's or torch's SGD, not {type(optimizer).__name__}."
            )
        if (max_rows := checks.count("max_rows", max_rows)) < 8:
            raise ValueError(f"max_rows must be at least 8, not {max_rows}.")
        self._optimizer = optimizer
        self._names = {p: name for name, p in model.named_parameters()} if model is not None else {}
        self._evidence, self._measurements = Evidence(max_rows * 3 // 4), Thinned(max_rows // 4)
        self._coming: list[signals.Part] | None = None
        self._early_losses: list[float] = []
        self._loss_comes_first: bool | None = None
        self._hooks = [
            optimizer.register_step_pre_hook(self._before_step),
            optimizer.register_step_post_hook(self._after_step),
        ]
        self._was_tracking = getattr(optimizer, "track_statistics", False)
        if isinstance(optimizer, SGD):
            optimizer.track_statistics = True

    @property
    def steps(self) -> int:
        return self._evidence.steps

    def record(self, loss: float | Tensor) -> None:
        """Give the step its loss, which an optimizer sees only through a closure.

        Call it always before `optimizer.step()` or always after. Several calls before one step,
        as when gradients accumulate, are averaged.
        """
        if isinstance(loss, Tensor):
            if loss.numel() != 1:
                raise ValueError(f"The loss must be a scalar, but has shape {tuple(loss.shape)}.")
            loss = loss.item()
        if self._loss_comes_first is None:
            # GradScaler often skips the first steps, unseen. Their losses say nothing of the order.
            if not self.steps and products.non_finite(self._parameters()) and math.isfinite(loss):
                return
            self._loss_comes_first = not self.steps
        if self._loss_comes_first:
            self._early_losses.append(float(loss))
        else:
            self._evidence.add_loss(float(loss))

    def measure_sharpness(
        self, model: nn.Module, loss_fn: LossFunction, batches: Iterable[Any]
    ) -> float:
        """Record `sharpness` now, beside the most that the optimizer's settings can bear."""
        value = sharpness(model, loss_fn, batches, tolerance=1e-2)
        bound = min(map(_stability_bound, self._optimizer.param_groups))
        self._measurements.append(
            {"step": self.steps, "sharpness": value, "stability_bound": bound}
        )
        return value

    @property
    def history(self) -> dict[str, list[float]]:
        """Equally long columns, ready for `pandas.DataFrame`. What was not measured is NaN."""
        self._evidence.settle()
        by_step: dict[float, Row] = {}
        for row in (*self._evidence.rows, *self._measurements):
            by_step.setdefault(row["step"], {}).update(row)
        rows = [by_step[step] for step in sorted(by_step)]
        return {column: [row.get(column, math.nan) for row in rows] for column in COLUMNS}

    def report(self) -> Report:
        """What the evidence so far supports. Print it."""
        evidence, measurements = self._evidence, list(self._measurements)
        evidence.settle()
        failure = self._failure()
        edge = verdicts.edge(measurements) if self._moves_alike() else None
        found = [verdict for verdict in (failure, edge) if verdict]
        has_room = all(row["sharpness"] < row["stability_bound"] / 5 for row in measurements[-1:])
        if not found and has_room and (too_small := evidence.alignment.verdict()):
            found.append(too_small)

        unknown = []
        if math.isnan(evidence.collapse.start) and not failure:
            unknown.append("a collapse, without losses from monitor.record(loss)")
        if not measurements:
            unknown.append("the edge of stability, without monitor.measure_sharpness(...)")
        elif not self._moves_alike():
            unknown.append("the edge of stability, since the groups' settings differ")
        if not found and evidence.alignment.count < verdicts.FEWEST_STEPS:
            unknown.append(
                f"a step size too small, without {verdicts.FEWEST_STEPS} steps that have momentum "
                "and the full step size"
            )
        return Report(self.steps, tuple(found), tuple(unknown))

    def close(self) -> None:
        """Detach from the optimizer. The history and the report stay."""
        self._evidence.settle()
        if self._hooks and isinstance(self._optimizer, SGD):
            self._optimizer.track_statistics = self._was_tracking
        while self._hooks:
            self._hooks.pop().remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _before_step(
        self, optimizer: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._read_gradients()
            return None

        def watched() -> Any:
            loss = closure()
            if isinstance(loss, float) or (isinstance(loss, Tensor) and loss.numel() == 1):
                self._early_losses.append(loss if isinstance(loss, float) else loss.item())
            self._read_gradients()
            return loss

        return args[:1], {**kwargs, "closure": watched}

    def _read_gradients(self) -> None:
        measures_itself = getattr(self._optimizer, "track_statistics", False)
        if not (measures_itself and self._moves_alike()):
            self._coming = signals.read(self._optimizer)

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        losses, parts, evidence = self._early_losses, self._coming, self._evidence
        self._early_losses, self._coming = [], None
        # GradScaler found an overflow, and the step was skipped. That is routine.
        if getattr(optimizer, "found_inf", None):
            return
        exact = optimizer.statistics if isinstance(optimizer, SGD) else None
        if exact and not (math.isfinite(exact.gradient_norm) or evidence.bad_gradient):
            evidence.add_bad_gradient(self.steps + 1, products.non_finite(self._parameters()))
        evidence.add_step(signals.motions(optimizer), parts, exact)
        if losses:
            evidence.add_loss(sum(losses) / len(losses))

    def _failure(self) -> Verdict | None:
        if self._evidence.bad_gradient:
            step, parameters = self._evidence.bad_gradient
            broken = set(parameters)
            names = [
                self._name(index, position)
                for index, group in enumerate(self._optimizer.param_groups)
                for position, parameter in enumerate(group["params"])
                if parameter in broken
            ]
            return verdicts.non_finite(step, names or ["that the optimizer no longer holds"])
        if self._evidence.bad_loss:
            return verdicts.non_finite_loss(*self._evidence.bad_loss)
        return verdicts.collapse(self._evidence.collapse)

    def _parameters(self) -> list[Tensor]:
        return [p for group in self._optimizer.param_groups for p in group["params"]]

    def _name(self, index: int, position: int) -> str:
        group = self._optimizer.param_groups[index]
        parameter = group["params"][position]
        if parameter in self._names:
            return self._names[parameter]
        if "param_names" in group:
            return str(group["param_names"][position])
        return f"{position} of group {index} (shape {tuple(parameter.shape)})"

    def _moves_alike(self) -> bool:
        first, *others = self._optimizer.param_groups
        keys = ("lr", "momentum", "dampening", "nesterov")
        return not others or all(group[key] == first[key] for group in others for key in keys)


def _stability_bound(group: dict[str, Any]) -> float:
    """Weight decay is curvature too, and the loss does not include it."""
    momentum = float(group["momentum"])
    step = float(group["lr"]) * (1 - float(group["dampening"]) if momentum else 1)
    bound = theory.stability_bound("nesterov" if group["nesterov"] else "heavy-ball", momentum)
    return float(bound / step - group["weight_decay"]) if step else math.inf
