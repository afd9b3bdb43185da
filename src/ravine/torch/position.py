"""Shows a model at Nesterov's position, while its parameters otherwise hold the lookahead."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ravine.torch import operations, settings, shards
from ravine.torch.settings import Group, describe
from ravine.torch.state import (
    BUFFER,
    COMPENSATION,
    State,
    Tensors,
    check_shape,
    fitted,
    is_compensated,
    last_steps,
)


@contextmanager
def visited(groups: list[Group], state: State) -> Iterator[None]:
    # Moving back would round. Only a copy restores every bit.
    lookaheads: list[tuple[Tensor, Tensor]] = []
    with ExitStack() as stack:
        stack.callback(_restore, lookaheads)
        with torch.no_grad():
            for param, distance, name in _ahead(groups, state):
                lookaheads.append((param, param.clone()))
                _move(param, state[param], distance, name)
        # Autocast would go on using its casts of the old values.
        torch.clear_autocast_cache()
        if any(shards.sharding(param) for param, _ in lookaheads):
            stack.enter_context(shards.regathered())
        yield


def _ahead(groups: list[Group], state: State) -> Iterator[tuple[Tensor, float, str]]:
    """The parameters that are not at their position, each with μη from its last step."""
    for index, group in enumerate(groups):
        steps = last_steps(group, settings.read(group, index))
        for i, (param, (lr, momentum)) in enumerate(zip(group["params"], steps, strict=True)):
            if lr * momentum and state.get(param, {}).get(BUFFER) is not None:
                yield param, lr * momentum, describe(group, index, i)


def _move(param: Tensor, entry: dict[str, Tensor], distance: float, name: str) -> None:
    def part(what: str) -> Tensor:
        check_shape(param, entry[what], what, name)
        return shards.local(fitted(param, entry[what], sparse=not is_compensated(param)))

    # The move rewrites the compensation, so it gets a copy.
    lost = [part(COMPENSATION).clone()] if is_compensated(param) and COMPENSATION in entry else []
    operations.move_to_position(Tensors([shards.local(param)], [], [part(BUFFER)], lost), distance)


@torch.no_grad()
def _restore(lookaheads: list[tuple[Tensor, Tensor]]) -> None:
    # Backwards, since the copy of a parameter that shares memory includes the earlier one's move.
    for param, lookahead in reversed(lookaheads):
        param.copy_(lookahead)
    torch.clear_autocast_cache()
