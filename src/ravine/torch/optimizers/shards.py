"""Parameters that are spread over processes as DTensors, as FSDP2 makes them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ravine.torch import private
from ravine.torch.optimizers.statistics import Sums, total

# A DTensor's mesh and placements; None for an ordinary tensor.
Sharding = tuple[Any, tuple[Any, ...]] | None


def sharding(tensor: Any) -> Sharding:
    # By attribute, since builds without torch.distributed cannot import the class.
    return (tensor.device_mesh, tensor.placements) if hasattr(tensor, "device_mesh") else None


def local(tensor: Any) -> Tensor:
    """This process's part. A DTensor itself claims to be contiguous, at address 0."""
    part: Tensor = tensor.to_local() if hasattr(tensor, "device_mesh") else tensor
    return part


def spread_like(param: Tensor, tensor: Any) -> Tensor:
    """The tensor, divided among the processes as the parameter is."""
    wanted, found = sharding(param), sharding(tensor)
    if wanted is None and found is not None:
        tensor = tensor.full_tensor()
    elif wanted is not None and found is None:
        from torch.distributed.tensor import distribute_tensor

        tensor = distribute_tensor(tensor, *wanted, src_data_rank=None)
    elif wanted is not None and wanted != found:
        tensor = tensor.redistribute(*wanted)
    result: Tensor = tensor
    return result


def gathered(param: Any, part: Tensor) -> Tensor:
    """The whole of a tensor that is divided as the parameter is, given this process's part."""
    from torch.distributed.tensor import DTensor

    divided = DTensor.from_local(
        part, param.device_mesh, param.placements, shape=param.shape, stride=param.stride()
    )
    return divided.full_tensor()


def is_hidden(params: Iterable[Tensor]) -> bool:
    """Whether FSDP1 or ZeRO is handing an optimizer these as if they were the whole model."""
    dist = torch.distributed
    several = dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1
    return several and (private.flattened_by_fsdp1(params) or private.called_by_zero())


def whole(parts: Iterable[tuple[Sharding, Sums]]) -> Sums:
    """Add up sums over local shards, counting each value once. Every rank gets the same."""
    by_sharding: dict[Sharding, list[Sums]] = {}
    for key, sums in parts:
        by_sharding.setdefault(key, []).append(sums)
    return total(_across_ranks(total(sums), key) for key, sums in by_sharding.items())


def _across_ranks(sums: Sums, key: Sharding) -> Sums:
    if key is None:
        return sums
    values = torch.tensor(sums, dtype=torch.float64, device=key[0].device_type)
    return Sums(*summed(values, key).tolist())


def summed(values: Tensor, key: tuple[Any, tuple[Any, ...]]) -> Tensor:
    """Turn sums over local shards into sums over whole tensors, in place."""
    mesh, placements = key
    for dimension, placement in enumerate(placements):
        if not placement.is_replicate():
            torch.distributed.all_reduce(values, group=mesh.get_group(dimension))
    return values


@contextmanager
def regathered() -> Iterator[None]:
    """Make FSDP2 gather its parameters afresh inside the block, and again after it.

    A forward pass with no backward leaves a module holding whole copies of its parameters,
    which the next pass would reuse although the shards have changed.
    """
    from torch.distributed.fsdp import FSDPModule

    used: set[FSDPModule] = set()

    def drop_copies(module: torch.nn.Module, inputs: Any) -> None:
        if isinstance(module, FSDPModule) and module not in used:
            used.add(module)
            module.reshard()

    with torch.nn.modules.module.register_module_forward_pre_hook(drop_copies):
        try:
            yield
        finally:
            for module in used:
                module.reshard()
