"""Notices a missing `zero_grad`, by looking at a gradient as the next one is about to be added."""

from collections.abc import Sequence

from torch import Tensor
from torch.utils.hooks import RemovableHandle, unserializable_hook

# Looking costs as much as the rest of the monitor, so after the first steps it is done seldom.
_FIRST, _EVERY = 12, 61


class Leftovers:
    """Follows one parameter. A loop that sets its gradient to None needs no look at all."""

    def __init__(self) -> None:
        self._gradient: Tensor | None = None
        self._hooks: list[RemovableHandle] = []
        self._steps = 0
        self._added = self._cleared = False

    def found(self, parameters: Sequence[Tensor]) -> bool:
        """Call before each step. Whether its gradient was added to the last step's."""
        found = False
        if self._hooks:
            found = self._added and not self._cleared
            self.close()
        # The output layer comes last, and has a gradient even in a dead network.
        parameter = parameters[-1] if parameters else None
        gradient = None if parameter is None else parameter.grad
        same, self._gradient = gradient is self._gradient, gradient
        self._steps += 1
        is_due = self._steps <= _FIRST or self._steps % _EVERY == 0 or found
        if same and is_due and parameter is not None and parameter.requires_grad:
            self._look(parameter)
        return found and same

    def close(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _look(self, parameter: Tensor) -> None:
        self._added = self._cleared = was_clear = False

        # `autograd.grad` runs the first hook and not the second. It adds nothing.
        @unserializable_hook  # type: ignore[untyped-decorator]
        def before(_: Tensor) -> None:
            nonlocal was_clear
            was_clear = parameter.grad is None or not parameter.grad.any()

        def after(_: Tensor) -> None:
            self._added, self._cleared = True, self._cleared or was_clear

        self._hooks = [
            parameter.register_hook(before),  # type: ignore[no-untyped-call]
            parameter.register_post_accumulate_grad_hook(after),  # type: ignore[no-untyped-call]
        ]
