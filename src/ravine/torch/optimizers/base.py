"""What Ravine's optimizers add to `torch.optim.Optimizer`."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from ravine.torch.optimizers import checkpoint
from ravine.torch.optimizers.settings import Group, check_distinct
from ravine.torch.optimizers.state import State


class CheckedOptimizer(torch.optim.Optimizer):
    """Takes a group or a checkpoint whole or not at all, and keeps 16-bit state in float32."""

    _NAME: ClassVar[str]
    _FORMAT: ClassVar[int]
    _REQUIRED: ClassVar[tuple[str, ...]]
    """Settings that every saved group has."""
    _MOMENTS: ClassVar[tuple[str, ...]]
    """The keys of state that is shaped like its parameter."""
    _stepping = False

    def _admit(self, group: Group, index: int) -> None:
        """Complete a new group, or raise ValueError."""
        raise NotImplementedError

    def _restored(self, saved: Group, state: dict[Any, Any], index: int) -> Group:
        """The group that a saved one becomes, or a ValueError. `state` is the checkpoint's."""
        raise NotImplementedError

    def _stamp(self, saved: dict[str, Any]) -> None:
        for group in saved["param_groups"]:
            group[checkpoint.FORMAT_KEY] = self._FORMAT

    def _keep(self, new_state: State) -> None:
        for param, entry in new_state.items():
            if entry:
                self.state[param].update(entry)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        index = len(self.param_groups) - 1
        try:
            self._admit(param_group, index)
            check_distinct(param_group, index)
        except ValueError:
            self.param_groups.pop()
            raise

    def state_dict(self) -> dict[str, Any]:
        with self.register_state_dict_post_hook(lambda _, saved: self._stamp(saved), True):
            return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a copy of a checkpoint, or raise and load nothing."""
        state: State = {}

        # The parent would share the saved tensors and round them to 16 bits, so the state goes
        # around it: taken out after the user's pre-hooks, and put in before their post-hooks.
        def take(_: object, saved: dict[str, Any]) -> dict[str, Any]:
            own = self.param_groups
            checkpoint.check_groups(saved, own, self._NAME, self._REQUIRED, self._FORMAT)
            state.update(checkpoint.copied_state(saved, own, self._MOMENTS))
            groups = []
            for index, old in enumerate(saved["param_groups"]):
                group = {key: value for key, value in old.items() if key != checkpoint.FORMAT_KEY}
                groups.append(self._restored(group, saved["state"], index))
            keys = {key for group in groups for key in group["params"]}
            rest = {key: value for key, value in saved["state"].items() if key not in keys}
            return {"state": rest, "param_groups": groups}

        with (
            self.register_load_state_dict_pre_hook(take),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(state), True),
        ):
            super().load_state_dict(state_dict)

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """As the parent's, but hooks fire once when a subclass's step calls `super().step()`."""
        hooked = torch.optim.Optimizer.profile_hook_step(func)

        @functools.wraps(func)
        def step(self: "CheckedOptimizer", *args: Any, **kwargs: Any) -> Any:
            if self._stepping:
                return func(self, *args, **kwargs)
            self._stepping = True
            try:
                return hooked(self, *args, **kwargs)
            finally:
                self._stepping = False

        return step


def evaluate(closure: Callable[[], Any] | None) -> Any:
    if closure is None:
        return None
    with torch.enable_grad():
        return closure()
