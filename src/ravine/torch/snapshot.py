"""Saves and restores the state that `reachable` finds. The copies are kept on the CPU.

Only what has changed is written back, so read-only memory and frozen objects are left alone.
"""

import contextlib
import functools
import io
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ravine.torch.reachable import GENERATORS, Reachable, attributes, instance_dict, is_a, slots

# A longer array of integers is the data, and not an order of it.
_LONGEST_ORDER = 10**7


def cpu_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def registered(module: nn.Module) -> dict[str, Tensor]:
    """A module's own parameters and buffers, under every name that they have."""
    return {
        **dict(module.named_parameters(recurse=False, remove_duplicate=False)),
        **dict(module.named_buffers(recurse=False, remove_duplicate=False)),
    }


class Snapshot:
    """Parameters and which are frozen, buffers, modes and the plain attributes of modules."""

    def __init__(
        self,
        reachable: Reachable,
        earlier: "Snapshot | None" = None,
        without: Iterable[Tensor] = (),
    ) -> None:
        """The values of the tensors in `without` are neither saved nor restored."""
        # A forward pass may rebind a buffer or an attribute instead of writing into it.
        self._bindings = [
            (module, attributes(module), registered(module), getattr(module, "training", None))
            for module in reachable.modules
        ]
        tensors = list(reachable.leaves)
        for _, stored, own, _ in self._bindings:
            tensors += own.values()
            tensors += [x for x in stored.values() if type(x) is Tensor and x.is_leaf]
        self._requires_grad = [(x, x.requires_grad) for x in tensors if x.is_leaf]
        self._values: dict[Tensor, Tensor] = {}
        self.unchanged: set[Tensor] = set()
        """The tensors that are as they were in `earlier`."""
        left_out = set(without)
        for tensor in filter(_can_be_restored, dict.fromkeys(tensors)):
            if tensor in left_out:
                continue
            # Frozen parameters are often most of a model, and one copy of them is enough.
            copy = earlier._values.get(tensor) if earlier else None
            if copy is None or not _equal(tensor, copy):
                copy = cpu_copy(tensor)
            else:
                self.unchanged.add(tensor)
            self._values[tensor] = copy

    def restore(self) -> None:
        for module, stored, own, training in self._bindings:
            _set_attributes(module, stored)
            now = registered(module)
            for name in now.keys() | own.keys():
                if now.get(name) is not own.get(name):
                    setattr(module, name, own.get(name))
            # TorchScript keeps the mode outside the attributes.
            if training is not None and module.training != training:
                module.training = training
        for tensor, requires_grad in self._requires_grad:
            if tensor.is_leaf and tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)
        for tensor, value in self._values.items():
            # Through `.data`, so that a graph the user is holding stays valid.
            if tensor.shape != value.shape:
                tensor.data = value.to(tensor.device, copy=True)
            elif not _equal(tensor, value):
                _write(tensor.data, value)
        torch.clear_autocast_cache()


def _can_be_restored(tensor: Tensor) -> bool:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested or tensor.is_mkldnn:
        return False
    return not tensor.is_inference()


def _equal(tensor: Tensor, value: Tensor) -> bool:
    if tensor.layout != torch.strided or tensor.dtype != value.dtype:
        return False
    tensor, value = tensor.detach(), value.to(tensor.device)
    if torch.equal(tensor, value):
        return True
    if tensor.shape != value.shape or not value.sum().isnan():
        return False
    return bool(((tensor == value) | (tensor.isnan() & value.isnan())).all())


def _write(target: Tensor, value: Tensor) -> None:
    if target.layout == torch.strided and 0 in target.stride():
        # An expanded tensor holds each number once, and can be written only so.
        once = tuple(slice(None if stride else 1) for stride in target.stride())
        target, value = target[once], value[once]
    target.copy_(value)


def _set_attributes(holder: object, saved: dict[str, Any]) -> None:
    """Goes past `__setattr__`, which may refuse, or do more than store the value."""
    table, own_slots, now = instance_dict(holder), slots(holder), attributes(holder)
    for name in table.keys() - saved.keys():
        del table[name]
    for name, value in saved.items():
        if name not in own_slots:
            table[name] = value
        elif now.get(name) is not value:
            with contextlib.suppress(AttributeError):  # The slot is read-only.
                own_slots[name].__set__(holder, value)


class RandomState:
    """The global generators, the device's, and these others."""

    def __init__(self, device: torch.device, generators: Iterable[Any]) -> None:
        self._rewinds = []
        for generator in [*generators, torch.default_generator, random, np.random]:
            with contextlib.suppress(NotImplementedError):  # SystemRandom has no state.
                self._rewinds.append(_rewinder(generator))
        if device.type != "cpu":
            module = torch.get_device_module(device)
            state = module.get_rng_state(device)
            self._rewinds.append(functools.partial(module.set_rng_state, state, device))

    def restore(self) -> None:
        for rewind in self._rewinds:
            rewind()


class DataState:
    """Every generator that a step may draw from, and what samplers and data sets remember."""

    def __init__(self, device: torch.device, reachable: Reachable) -> None:
        self._device = device
        self._sources = [(source, attributes(source)) for source in reachable.data_sources]
        held = [value for _, stored in self._sources for value in stored.values()]
        self._orders = [(order, _copy(order)) for order in held if _may_be_an_order(order)]
        # A data set may make its generator only when it is first read, after the search.
        generators = [value for value in held if is_a(value, GENERATORS)]
        self._random = RandomState(device, [*generators, *reachable.generators])

    def restore(self) -> None:
        for source, saved in self._sources:
            now = attributes(source)
            # A data set that has closed its file and opened another cannot go back.
            if not any(_was_reopened(x, now.get(name)) for name, x in saved.items()):
                _set_attributes(source, saved)
        for order, before in self._orders:
            _restore_order(order, before)
        self._random.restore()

    def restore_seeded(self, seed: int = 0) -> None:
        """With the global generators seeded, so that a measurement is the same every time."""
        self.restore()
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if self._device.type != "cpu":
            state = torch.Generator(self._device).manual_seed(seed).get_state()
            torch.get_device_module(self._device).set_rng_state(state, self._device)


def _was_reopened(saved: Any, now: Any) -> bool:
    if saved is now or not (is_a(saved, io.IOBase) and is_a(now, io.IOBase)):
        return False
    return bool(saved.closed and not now.closed)


def _rewinder(generator: Any) -> Callable[[], object]:
    """A function that puts the generator back where it is now."""
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return functools.partial(setattr, bits, "state", bits.state)
    if hasattr(generator, "getstate"):
        return functools.partial(generator.setstate, generator.getstate())
    return functools.partial(generator.set_state, generator.get_state())


def _may_be_an_order(value: Any) -> bool:
    """A list or a vector of indices, which its owner may shuffle in place."""
    if type(value) is np.ndarray:
        holds_indices = value.dtype.kind in "iu" and value.flags.writeable
    elif type(value) is Tensor and _can_be_restored(value):
        holds_indices = value.dtype == torch.int64 and value.layout == torch.strided
    else:
        return type(value) is list
    return holds_indices and value.ndim == 1 and len(value) <= _LONGEST_ORDER


def _copy(order: Any) -> Any:
    return order.clone() if isinstance(order, Tensor) else order.copy()


def _restore_order(order: Any, before: Any) -> None:
    if len(order) != len(before):
        return  # A list that has grown is a log or a cache.
    if isinstance(order, Tensor):
        if not torch.equal(order, before):
            _write(order.data, before)
    elif isinstance(order, list) or order.flags.writeable:
        order[:] = before


def reset_workers(loaders: Iterable[object]) -> None:
    """Make loaders with persistent workers start new ones, as on their first epoch."""
    for loader in loaders:
        for name in _worker_iterators(loader):
            vars(loader)[name] = None


def _worker_iterators(loader: object) -> list[str]:
    """The names of the attributes through which a loader keeps its workers."""
    return [
        name
        for name, value in vars(loader).items()
        if is_a(value, Iterator) and not is_a(value, io.IOBase)
    ]


def saved_state(
    reachable: Reachable, device: torch.device, modules: Snapshot
) -> list[Callable[[], object]]:
    """The steps that put the loaders and the generators back as they are now, and these modules."""
    steps: list[Callable[[], object]] = [
        functools.partial(_set_attributes, loader, attributes(loader))
        for loader in reachable.persistent_loaders
    ]
    return [*steps, DataState(device, reachable).restore, modules.restore]


@contextlib.contextmanager
def borrowed(
    reachable: Reachable, device: torch.device, earlier: Snapshot | None = None
) -> Iterator[list[Any]]:
    """Lend everything without its gradients, and hand all back as it was, whatever happens.

    Persistent workers may be in the middle of the user's epoch, so they are set aside. Yields the
    loaders that had some. What is still as in `earlier` is not copied again.
    """
    loaders = reachable.persistent_loaders
    undo: list[Callable[[], object]] = []
    for leaf in reachable.leaves:
        undo.append(functools.partial(setattr, leaf, "grad", leaf.grad))
    undo += saved_state(reachable, device, Snapshot(reachable, earlier))
    try:
        started = [loader for loader in loaders if _worker_iterators(loader)]
        reset_workers(loaders)
        for leaf in reachable.leaves:
            leaf.grad = None
        with torch.enable_grad():
            yield started
    finally:
        _run_all(undo)


def _run_all(steps: list[Callable[[], object]]) -> None:
    """Last step first. A second Ctrl-C starts them again, so that nothing stays half restored."""
    interrupt = None
    while True:
        try:
            with contextlib.ExitStack() as stack:
                for step in steps:
                    stack.callback(step)
            break
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt
