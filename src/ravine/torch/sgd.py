"""`torch.optim.SGD`, at the speed of memory and with none of its fused path's faults."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT, _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from ravine.torch import checkpoint, operations, position, settings, shards
from ravine.torch.batches import Batch, Sorter
from ravine.torch.settings import Coefficients, Group, Settings, plain
from ravine.torch.state import LAST_STEP, State, cohorts, last_steps, record_step
from ravine.torch.statistics import Statistics, Sums


class _Move(NamedTuple):
    batch: Batch
    coefficients: Coefficients
    sums: Sums | None
    may_restart: bool


class SGD(torch.optim.SGD):
    """Stochastic gradient descent with momentum: a drop-in for `torch.optim.SGD`.

        b ← μb + g,   p ← p − ηb   (heavy ball)   or   p ← p − η(g + μb)   (Nesterov)

    The arguments up to `fused` are torch's. `foreach` and `fused` choose nothing here: dense CPU
    tensors always take one compiled pass, and all others torch's multi-tensor operations.

    Args:
        convention: "paper" keeps the step size inside the velocity, v ← μv − ηg, as textbooks
            and Keras do. It differs from "torch" only when the step size changes.
        restart: drop the velocity after a step that went uphill, g·v > 0 (O'Donoghue and
            Candès, 2015). For full or large batches.
        track_statistics: fill in `statistics` on every step. May be set later, as an attribute.

    >>> x = torch.tensor(2.0, requires_grad=True)
    >>> optimizer = SGD([x], lr=0.25, momentum=0.5, nesterov=True)
    >>> for _ in range(2):
    ...     optimizer.zero_grad()
    ...     (x**2 / 2).backward()
    ...     optimizer.step()
    >>> with optimizer.at_position():
    ...     x.item()
    0.9375
    >>> x.item()
    0.65625
    """

    statistics: Statistics | None = None
    """Of the last step, if it was tracked and moved anything."""
    track_statistics = False
    _at_position = False
    _stepping = False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        convention: Literal["torch", "paper"] = "torch",
        restart: bool = False,
        track_statistics: bool = False,
    ) -> None:
        self.track_statistics = track_statistics
        # The parent's constructor makes `defaults` and adds the groups in one go.
        self._own_defaults = {"convention": convention, "restart": restart}
        numbers = {"lr": lr, "momentum": momentum, "dampening": dampening}
        settings.check_numbers({**numbers, "weight_decay": weight_decay})
        super().__init__(
            params,
            lr,
            momentum,
            dampening,
            weight_decay,
            nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )

    @functools.cached_property
    def _sorters(self) -> dict[int, Sorter]:
        """By group. Made on first use, since copies and some subclasses skip the constructor."""
        return defaultdict(Sorter)

    def add_param_group(self, param_group: Group) -> None:
        self.defaults.update(self.__dict__.pop("_own_defaults", {}))
        super().add_param_group(param_group)
        index = len(self.param_groups) - 1
        try:
            settings.read(param_group, index)
            settings.check_distinct(param_group, index)
        except ValueError:
            self.param_groups.pop()
            raise
        param_group[LAST_STEP] = None

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, or raise and update none."""
        if self._at_position:
            raise RuntimeError("Leave `with optimizer.at_position()` before taking a step.")
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self.statistics = None
        with torch.set_grad_enabled(self.defaults["differentiable"]):
            # With `fused=True`, GradScaler leaves the skipping and the unscaling to the step.
            scale = getattr(self, "grad_scale", None)
            if not getattr(self, "found_inf", None):
                self._conclude(self._update(1.0 if scale is None else float(scale)))
            if scale is not None:
                self._unscale(float(scale))
        return loss

    def _sort(self) -> list[tuple[Group, Settings, list[Batch]]]:
        """Run every check, and only then keep the state that had to be made."""
        new_state: State = {}
        work = []
        for index, group in enumerate(self.param_groups):
            now = settings.read(group, index, self.defaults["differentiable"])
            apart = cohorts(group, now) if now.paper else []
            batches = self._sorters[index].sort(group, index, now, self.state, apart, new_state)
            work.append((group, now, batches))
        for param, entry in new_state.items():
            if entry:
                self.state[param].update(entry)
        return work

    def _update(self, grad_scale: float) -> list[_Move]:
        moves = []
        for group, now, batches in self._sort():
            may_restart = now.restart and now.buffered
            last, taken = last_steps(group, now), []
            for batch in batches:
                last_lr, _ = last[batch.positions[0]]
                step = now.coefficients(last_lr, batch.kind.first, grad_scale)
                sums = batch.update(step, self.track_statistics or may_restart)
                if batch.kind.sharding:
                    # A DTensor does not see writes to its shard.
                    params = [group["params"][i] for i in batch.positions]
                    torch.autograd.graph.increment_version(params)
                moves.append(_Move(batch, step, sums, may_restart))
                if not _only_makes_state(batch, now):
                    taken.append((batch.positions, (plain(step.lr), plain(step.lookahead))))
            record_step(group, now, self.state, taken)
        return moves

    def _conclude(self, moves: list[_Move]) -> None:
        """What needs sums over all the parameters: the restart and the statistics."""
        candidates = [move for move in moves if move.may_restart]
        sums = _whole(candidates) if candidates else Sums()
        # The velocity is −lr·b, so g·v > 0 where this sum is negative.
        restarted = sums.gb < 0
        if restarted:
            for move in candidates:
                operations.restart(move.batch.tensors, move.coefficients)
        if self.track_statistics and moves:
            sums = sums if len(candidates) == len(moves) else _whole(moves)
            self.statistics = sums.statistics(restarted)

    def _unscale(self, scale: float) -> None:
        for group in self.param_groups:
            if grads := [param.grad for param in group["params"] if param.grad is not None]:
                torch._foreach_mul_(grads, 1 / scale)

    @contextmanager
    def at_position(self) -> Iterator[None]:
        """Hold Nesterov's position in the parameters, to evaluate or save the model there.

        Between steps they hold the lookahead, where the next gradient is taken. It comes back
        bit for bit when the block ends. Without Nesterov the two are the same point.
        """
        if self._at_position:
            yield
            return
        with position.visited(self.param_groups, self.state):
            self._at_position = True
            try:
                yield
            finally:
                self._at_position = False

    def state_dict(self) -> dict[str, Any]:
        with self.register_state_dict_post_hook(lambda _, saved: checkpoint.stamp(saved), True):
            return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a copy of a checkpoint from this optimizer or torch's, or raise and load nothing."""
        state: State = {}

        # The parent would share the saved tensors and round them to 16 bits, so the state goes
        # around it: taken out after the user's pre-hooks, and put in before their post-hooks.
        def take(_: object, saved: dict[str, Any]) -> dict[str, Any]:
            groups, copied = checkpoint.read(saved, self.param_groups)
            state.update(copied)
            keys = {key for group in groups for key in group["params"]}
            rest = {key: value for key, value in saved["state"].items() if key not in keys}
            return {"state": rest, "param_groups": groups}

        with (
            self.register_load_state_dict_pre_hook(take),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(state), True),
        ):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "track_statistics": self.track_statistics}

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """As the parent's, but hooks fire once when a subclass's step calls `super().step()`."""
        hooked = torch.optim.Optimizer.profile_hook_step(func)

        @functools.wraps(func)
        def step(self: "SGD", *args: Any, **kwargs: Any) -> Any:
            if self._stepping:
                return func(self, *args, **kwargs)
            self._stepping = True
            try:
                return (hooked if _is_watched(self) else func)(self, *args, **kwargs)
            finally:
                self._stepping = False

        return step


def _only_makes_state(batch: Batch, now: Settings) -> bool:
    """`torch.distributed.checkpoint` steps at lr 0 on zero gradients, to have state to load into.

    If that step were recorded, it would pass for the last step of a checkpoint from torch.
    """
    return (
        batch.kind.first
        and now.lr == 0
        and batch.kind.layout == torch.strided
        and not any(grad.is_meta or grad.any() for grad in batch.tensors.grads)
    )


def _is_watched(optimizer: SGD) -> bool:
    """Whether a hook or a profiler needs torch's wrapper, which takes as long as a small step."""
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or _global_optimizer_pre_hooks
        or _global_optimizer_post_hooks
        or torch.autograd.profiler._is_profiler_enabled
    )


def _whole(moves: list[_Move]) -> Sums:
    return shards.whole(
        (batch.kind.sharding, sums.scaled(plain(step.lr))) for batch, step, sums, _ in moves if sums
    )
