"""A step's norms and angles, from an optimizer's tensors before and after it, which stay untouched.

The velocity is read off and never worked out. For SGD it is −lr × the momentum buffer after the
step, and for any other optimizer the change in the weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ravine.torch.monitor import whole
from ravine.torch.monitor.sample import Sample
from ravine.torch.optimizers import SGD, Statistics, shards
from ravine.torch.optimizers.state import BUFFER
from ravine.torch.optimizers.statistics import Sums

# A sample's columns: the gradients, the weights before the step, and what the step leaves.
_GRADIENT, _BEFORE, _AFTER = range(3)


class Settings(NamedTuple):
    """A group's, at one step."""

    lr: float
    momentum: float
    scale: float
    """From the stored gradient to the one that is descended: −1 to maximise, or GradScaler's."""
    decay: float
    dampening: float
    full_lr: float
    """What a scheduler warms up to or decays from. NaN without one."""


class Reading(NamedTuple):
    lr: float
    momentum: float
    full_lr: float
    gradient_norm: float = 0.0
    velocity_norm: float = 0.0
    cosine: float = math.nan
    terminal_share: float = math.nan
    """The speed over the speed that this gradient would build up to if it stayed."""
    alignment: float = math.nan
    """The cosine between downhill and the velocity of the step before."""
    non_finite: tuple[Tensor, ...] = ()
    """The parameters whose gradients were NaN or infinite."""


@dataclass(slots=True)
class _Step:
    settings: list[Settings]
    parameters: list[Tensor]
    """Those that have a gradient."""
    squares: Tensor | None = None
    """Of each of their gradients, where the sample is not whole."""
    descended: list[tuple[Settings, list[Tensor], list[Tensor]]] = field(default_factory=list)
    exact: Statistics | Tensor | None = None
    """SGD's own, or the velocity's square and its product with downhill."""


class Signals:
    """Call `before` and `after` around each step, and `take` now and then."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer, self._is_sgd = optimizer, isinstance(optimizer, torch.optim.SGD)
        self._sample: Sample | None = None
        self._layout: list[Any] = []
        self._covered: set[Any] = set()
        self._present: list[Tensor | None] = []
        """The sample's parameters, with None for those that have no gradient now."""
        self._coming: _Step | None = None
        self._waiting: list[_Step] = []
        self._ready: list[Reading] = []
        self._velocity: Tensor | None = None
        self._asked_for_statistics = False

    def before(self) -> list[Tensor]:
        """Returns the parameters that have a gradient."""
        optimizer = self._optimizer
        groups = optimizer.param_groups
        parameters = []
        layout: list[tuple[Any, ...]] = []
        for index, group in enumerate(groups):
            layout.append((index, len(groups)))
            for p in group["params"]:
                if (gradient := p.grad) is not None:
                    parameters.append(p)
                    layout.append((index, id(p), gradient.shape, gradient.is_sparse))
        if layout != self._layout:
            self._fit(layout)
        if self._sample and len(self._waiting) == self._sample.capacity:
            self._work_out()
        unscale = 1 / float(getattr(optimizer, "grad_scale", None) or 1)
        step = self._coming = _Step([self._settings(g, unscale) for g in groups], parameters)
        if sample := self._sample:
            copies = [[None if p is None else p.grad for p in self._present]]
            if not self._is_sgd or any(settings.decay for settings in step.settings):
                copies.append(self._present)
            with torch.no_grad():
                for column, tensors in enumerate(copies):
                    sample.copy(len(self._waiting), column, tensors)
                if parameters and not sample.is_whole:
                    self._sum_gradients(step)
        return parameters

    def after(self) -> bool:
        """Whether there was a step to read. A subclass's call of its parent's is no second one."""
        step, self._coming = self._coming, None
        # GradScaler found an overflow, and the step was skipped. That is routine.
        if step is None or getattr(self._optimizer, "found_inf", None):
            return False
        if sample := self._sample:
            left = self._buffers(self._present) if self._is_sgd else self._present
            with torch.no_grad():
                sample.copy(len(self._waiting), _AFTER, left)
                if self._is_sgd and step.parameters and not sample.is_whole:
                    self._sum_velocities(step)
        self._waiting.append(step)
        return True

    def take(self) -> list[Reading]:
        """The steps since the last call."""
        self._work_out()
        ready, self._ready = self._ready, []
        return ready

    def close(self) -> None:
        self._work_out()
        if self._asked_for_statistics and isinstance(self._optimizer, SGD):
            self._optimizer.track_statistics = False
        self._sample, self._asked_for_statistics = None, False

    def _fit(self, layout: list[Any]) -> None:
        """The sample covers every parameter that has had a gradient, so that it seldom changes."""
        self._layout, groups = layout, self._optimizer.param_groups
        known = set(self._sample.parameters if self._sample else ())
        if not self._covered.issuperset(layout):
            self._work_out()
            used = [[p for p in g["params"] if p.grad is not None or p in known] for g in groups]
            self._sample, self._velocity = Sample(used, columns=3) if any(used) else None, None
            resting = {id(p) for group in used for p in group if p.grad is None}
            self._covered = {*layout, *(entry for entry in self._covered if entry[1] in resting)}
        if self._sample:
            self._present = [None if p.grad is None else p for p in self._sample.parameters]

    def _settings(self, group: whole.Group, unscale: float) -> Settings:
        lr = group.get("lr")
        return Settings(
            math.nan if lr is None else float(lr),
            float(group["betas"][0] if "betas" in group else group.get("momentum") or 0),
            -unscale if group.get("maximize") else unscale,
            float(group["weight_decay"]) if self._is_sgd else 0.0,
            float(group.get("dampening", 0)),
            float(group.get("max_lr") or group.get("initial_lr") or math.nan),
        )

    def _buffers(self, parameters: Sequence[Tensor | None]) -> list[Tensor | None]:
        state = self._optimizer.state
        return [None if p is None else state.get(p, {}).get(BUFFER) for p in parameters]

    def _sum_gradients(self, step: _Step) -> None:
        optimizer = self._optimizer
        if isinstance(optimizer, SGD) and not shards.is_hidden(step.parameters):
            # It measures within its own pass over memory.
            self._asked_for_statistics |= not optimizer.track_statistics
            optimizer.track_statistics = True
        elif self._is_sgd:
            for settings, group in zip(step.settings, optimizer.param_groups, strict=True):
                if own := [p for p in group["params"] if p.grad is not None]:
                    gradients = whole.descended(group, own, settings.scale)
                    step.descended.append((settings, own, gradients))
            step.squares = torch.cat([whole.squares(each) for *_, each in step.descended])
        else:
            squares = whole.squares(whole.gradients(step.parameters))
            step.squares = squares * step.settings[0].scale ** 2

    def _sum_velocities(self, step: _Step) -> None:
        if isinstance(self._optimizer, SGD) and not step.descended:
            step.exact = self._optimizer.statistics
            if step.exact and not math.isfinite(step.exact.gradient_norm):
                step.squares = whole.squares(whole.gradients(step.parameters))
            return
        sums = []
        for (lr, momentum, *_), parameters, gradients in step.descended:
            buffers = [
                buffer if momentum and buffer is not None else gradient
                for buffer, gradient in zip(self._buffers(parameters), gradients, strict=True)
            ]
            square, across = whole.squares(buffers).sum(), whole.dots(gradients, buffers).sum()
            sums.append(torch.stack([lr * lr * square, lr * across]))
        step.exact, step.descended = torch.stack(sums).sum(0), []

    def _work_out(self) -> None:
        steps, self._waiting, sample = self._waiting, [], self._sample
        if not (steps and sample):
            self._ready += [Reading(*_leading(step.settings)) for step in steps]
            return
        with torch.no_grad():
            sums = self._sample_sums(sample, steps)
        for index, (step, own) in enumerate(zip(steps, sums, strict=True)):
            broken: tuple[Tensor, ...] = ()
            if step.squares is not None:
                squares = step.squares.tolist()
                pairs = zip(step.parameters, squares, strict=True)
                broken = tuple(p for p, square in pairs if not math.isfinite(square))
            elif sample.is_whole and not math.isfinite(own[0]):
                parts = torch.split(sample.values[index, _GRADIENT], sample.sizes)
                copies = zip(sample.parameters, parts, strict=True)
                broken = tuple(p for p, part in copies if not part.isfinite().all())
            self._ready.append(_reading(step, own, broken))
        if self._coming:
            sample.values[0] = sample.values[len(steps)]

    def _sample_sums(self, sample: Sample, steps: list[_Step]) -> list[list[float]]:
        """For each step: g·g, v·v, −g·v, −g·v and v·v with the last v, and the terminal speed²."""
        gradient, before, after = sample.values[: len(steps)].unbind(1)
        gradients, velocities, terminal = [], [], []
        for index, span in enumerate(sample.spans):
            table = np.array([step.settings[index] for step in steps])
            columns = torch.from_numpy(table).to(gradient)[:, :, None].unbind(1)
            lr, momentum, scale, decay, dampening, _ = columns
            g = gradient[:, span] * scale
            if self._is_sgd:
                if decay.any():
                    g += decay * before[:, span]
                v = -lr * (
                    after[:, span] if momentum.all() else after[:, span].where(momentum > 0, g)
                )
            else:
                v = after[:, span] - before[:, span]
            if not sample.is_whole:
                g, v = g * sample.weights[span], v * sample.weights[span]
            speed = lr * (1 - dampening * (momentum > 0)) / (1 - momentum).clamp(min=0)
            gradients.append(g)
            velocities.append(v)
            terminal.append(speed[:, 0].square() * torch.linalg.vecdot(g, g))
        g = torch.cat(gradients, 1)
        last = torch.zeros_like(g[:1]) if self._velocity is None else self._velocity
        every = torch.cat([last, torch.cat(velocities, 1)])
        old, v, self._velocity = every[:-1], every[1:], every[-1:].clone()
        dot = torch.linalg.vecdot
        squares = dot(every, every)
        speeds = sum(terminal) if self._is_sgd else torch.full_like(squares[1:], math.nan)
        sums = [dot(g, g), squares[1:], -dot(g, v), -dot(g, old), squares[:-1], speeds]
        return torch.stack(sums, 1).tolist()  # type: ignore[arg-type]


def _leading(settings: list[Settings]) -> tuple[float, float, float]:
    """The largest step size with its schedule's full one, and the largest momentum."""
    first = max(settings)
    return first.lr, max([each.momentum for each in settings]), first.full_lr


def _reading(step: _Step, sums: list[float], broken: tuple[Tensor, ...]) -> Reading:
    gg, vv, downhill, downhill_before, vv_before, terminal = sums
    seen = Sums(gg, vv, downhill).statistics(restarted=False)
    alignment = Sums(gg, vv_before, downhill_before).statistics(restarted=False).cosine
    if isinstance(step.exact, Statistics):
        seen = step.exact
    elif step.squares is not None:
        exact = step.squares.sum().item()
        seen = seen._replace(gradient_norm=math.sqrt(exact))
        if step.exact is not None:
            seen = Sums(exact, *step.exact.tolist()).statistics(restarted=False)
    speed = seen.gradient_norm * math.sqrt(terminal / gg) if gg > 0 else math.nan
    share = seen.velocity_norm / speed if speed > 0 else math.nan
    return Reading(*_leading(step.settings), *seen[:3], share, alignment, broken)
