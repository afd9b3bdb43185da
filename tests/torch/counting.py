"""Counts what an optimizer's step asks of a device, using the meta device, which has no values."""

import weakref
from typing import ClassVar

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Count(TorchDispatchMode):
    """Views count as operations too."""

    operations = waits = live_bytes = peak_bytes = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.operations += func.namespace == "aten"
        given = {id(x.untyped_storage()) for x in tree_leaves(args) if torch.is_tensor(x)}
        for made in filter(torch.is_tensor, tree_leaves(result)):
            if id(storage := made.untyped_storage()) not in given:
                self.hold(storage.nbytes())
                weakref.finalize(storage, self.hold, -storage.nbytes())
        return result

    def hold(self, size):
        self.live_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)


class Waits(TorchFunctionMode):
    """Each read of a value is a wait for the device. A meta tensor reads as ones."""

    READS: ClassVar = {"item", "tolist", "__bool__", "__float__", "__int__", "cpu"}

    def __init__(self, count, device="meta"):
        super().__init__()
        self.count, self.device = count, device

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in self.READS and args[0].device.type == self.device:
            self.count.waits += 1
            args = (torch.ones(args[0].shape),) if args[0].is_meta else args
        return func(*args, **(kwargs or {}))


def meta_parameters(count, shape, dtype):
    params = [torch.empty(shape, dtype=dtype, device="meta") for _ in range(count)]
    for param in params:
        param.grad = torch.empty_like(param)
    return params


def counted(optimizer):
    """The second step, since the first makes the state."""
    with Waits(Count()):
        optimizer.step()
    with Count() as count, Waits(count):
        optimizer.step()
    return count
