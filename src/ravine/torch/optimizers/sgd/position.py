"""Shows a model at Nesterov's position, while its parameters otherwise hold the lookahead."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ravine.torch.optimizers import shards
from ravine.torch.optimizers.settings import Group, describe
from ravine.torch.optimizers.sgd import last_step, operations
from ravine.torch.optimizers.state import (
    BUFFER,
    COMPENSATION,
    State,
    Tensors,
    check_shape,
    checksums,
    fitted,
    is_compensated,
)


@contextmanager
def visited(groups: list[Group], state: State) -> Iterator[None]:
    ahead = list(_ahead(groups, state))
    params = [param for param, _, _ in ahead]
    # Moving back would round. Only a copy restores every bit.
    lookaheads: list[tuple[Tensor, Tensor]] = []
    with ExitStack() as stack:
        stack.callback(_restore, lookaheads)
        with torch.no_grad():
            for param, distance, name in ahead:
                lookaheads.append((param, param.clone()))
                _move(param, state[param], distance, name)
        # Autocast would go on using its casts of the old values.
        torch.clear_autocast_cache()
        if any(map(shards.sharding, params)):
            stack.enter_context(shards.regathered())
        before = checksums(params)
        yield
        for (_, _, name), old, new in zip(ahead, before, checksums(params), strict=True):
            if old != new:
                raise RuntimeError(
                    f"Inside `with optimizer.at_position()`, {name} was changed, and leaving the "
                    "block has undone that. Load or change the weights outside it."
                )


def _ahead(groups: list[Group], state: State) -> Iterator[tuple[Tensor, float, str]]:
    """The parameters that are not at their position, each with μη from its last step."""
    for index, group in enumerate(groups):
        for i, (param, last) in enumerate(zip(group["params"], last_step.each(group), strict=True)):
            if state.get(param, {}).get(BUFFER) is None:
                continue
            if last is None and group["nesterov"]:
                raise last_step.unknown("at_position()", describe(group, index, i), "a step")
            if last and last[0] * last[1]:
                yield param, last[0] * last[1], describe(group, index, i)


def _move(param: Tensor, entry: dict[str, Tensor], distance: float, name: str) -> None:
    def part(what: str) -> Tensor:
        check_shape(param, entry[what], what, name)
        return shards.local(fitted(param, entry[what], sparse=not is_compensated(param)))

    # The move rewrites the compensation, so it gets a copy.
    lost = [part(COMPENSATION).clone()] if is_compensated(param) and COMPENSATION in entry else []
    tensors = Tensors([shards.local(param)], [], [part(BUFFER)], [], lost)
    operations.move_to_position(tensors, distance)


@torch.no_grad()
def _restore(lookaheads: list[tuple[Tensor, Tensor]]) -> None:
    # Backwards, since the copy of a parameter that shares memory includes the earlier one's move.
    for param, lookahead in reversed(lookaheads):
        param.copy_(lookahead)
    torch.clear_autocast_cache()
