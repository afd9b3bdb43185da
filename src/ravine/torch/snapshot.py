"""Copies of models' values and of the state that orders the data, kept off the accelerator."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ravine.torch.reachable import GENERATORS, Reachable

# A longer array of integers is the data, and not an order of it.
_LONGEST_ORDER = 10**7


def parked(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def registered(module: nn.Module) -> dict[str, Tensor]:
    """A module's own parameters and buffers, under every name that they have."""
    return {
        **dict(module.named_parameters(recurse=False, remove_duplicate=False)),
        **dict(module.named_buffers(recurse=False, remove_duplicate=False)),
    }


class Snapshot:
    """Parameters, buffers, modes and plain attributes."""

    def __init__(self, modules: Sequence[nn.Module], earlier: "Snapshot | None" = None) -> None:
        # A forward pass may rebind a buffer or an attribute instead of writing into it.
        self._bindings = [
            (module, dict(vars(module)), registered(module), getattr(module, "training", None))
            for module in modules
        ]
        self._values: dict[Tensor, Tensor] = {}
        for _, attributes, tensors, _ in self._bindings:
            plain = [a for a in attributes.values() if type(a) is Tensor and a.is_leaf]
            for tensor in (*tensors.values(), *plain):
                if not (tensor.is_meta or nn.parameter.is_lazy(tensor)):
                    # Frozen parameters are often most of a model, and one copy of them is enough.
                    known = earlier._values.get(tensor) if earlier else None
                    unchanged = known is not None and _equal(tensor, known)
                    self._values[tensor] = known if unchanged else parked(tensor)  # type: ignore[assignment]

    def restore(self) -> None:
        for module, attributes, tensors, training in self._bindings:
            _rebind(module, attributes)
            now = registered(module)
            for name in now.keys() | tensors.keys():
                if now.get(name) is not tensors.get(name):
                    setattr(module, name, tensors.get(name))
            # TorchScript keeps the mode outside the attributes.
            if training is not None:
                module.training = training
        for tensor, value in self._values.items():
            # Through `.data`, so that a graph the user is holding stays valid.
            if tensor.shape != value.shape:
                tensor.data = value.to(tensor.device, copy=True)
            elif not _equal(tensor, value):
                _write(tensor.data, value)
        torch.clear_autocast_cache()


def _equal(tensor: Tensor, value: Tensor) -> bool:
    alike = tensor.layout == torch.strided and tensor.dtype == value.dtype
    return alike and torch.equal(tensor.detach(), value.to(tensor.device))


def _write(target: Tensor, value: Tensor) -> None:
    if target.layout == torch.strided and 0 in target.stride():
        # An expanded tensor holds each number once, and can be written only so.
        once = tuple(slice(None if stride else 1) for stride in target.stride())
        target, value = target[once], value[once]
    target.copy_(value)


def _rebind(holder: object, attributes: dict[str, Any]) -> None:
    table = vars(holder)
    for added in table.keys() - attributes.keys():
        del table[added]
    table.update(attributes)


class RandomState:
    """Every generator that a step may draw from, and what samplers and data sets remember."""

    def __init__(self, device: torch.device, reachable: Reachable) -> None:
        self._device = device
        self._attributes = [(source, dict(vars(source))) for source in reachable.data_sources]
        held = [value for _, attributes in self._attributes for value in attributes.values()]
        # A data set may make its generator only when it is first read.
        late = [v for v in held if type(v) in GENERATORS]
        generators = torch.default_generator, random, np.random, *reachable.generators, *late
        self._rewinds = [_rewind(generator) for generator in generators]
        self._orders = [(order, _copy(order)) for order in held if _may_be_shuffled(order)]
        if device.type != "cpu":
            module = torch.get_device_module(device)
            state = module.get_rng_state(device)
            self._rewinds.append(functools.partial(module.set_rng_state, state, device))

    def restore(self) -> None:
        for source, attributes in self._attributes:
            _rebind(source, attributes)
        for order, before in self._orders:
            # A list that has grown is a log or a cache.
            if len(order) == len(before):
                (order.data if isinstance(order, Tensor) else order)[:] = before
        for rewind in self._rewinds:
            rewind()

    def restore_seeded(self) -> None:
        """With the global generators seeded, so that a measurement is the same every time."""
        self.restore()
        torch.default_generator.manual_seed(0)
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        if self._device.type != "cpu":
            state = torch.Generator(self._device).manual_seed(0).get_state()
            torch.get_device_module(self._device).set_rng_state(state, self._device)


def _rewind(generator: Any) -> Callable[[], object]:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return functools.partial(setattr, bits, "state", bits.state)
    if hasattr(generator, "getstate"):
        return functools.partial(generator.setstate, generator.getstate())
    return functools.partial(generator.set_state, generator.get_state())


def _may_be_shuffled(value: Any) -> bool:
    if type(value) is np.ndarray:
        indices = value.dtype.kind in "iu" and value.flags.writeable
    elif type(value) is Tensor:
        indices = value.dtype == torch.int64 and value.layout == torch.strided
        indices = indices and value.is_contiguous() and not value.is_inference()
    else:
        return type(value) is list
    return indices and value.ndim == 1 and len(value) <= _LONGEST_ORDER


def _copy(order: Any) -> Any:
    return order.clone() if isinstance(order, Tensor) else order.copy()


def dismiss_workers(loaders: Iterable[object]) -> None:
    """Make loaders with persistent workers start new ones, as on their first epoch."""
    for loader in loaders:
        vars(loader).update(dict.fromkeys(_iterators(loader)))


def _iterators(loader: object) -> list[str]:
    return [name for name, value in vars(loader).items() if isinstance(value, Iterator)]


@contextlib.contextmanager
def borrowed(reachable: Reachable, device: torch.device) -> Iterator[list[Any]]:
    """Lend everything without its gradients, and hand all back as it was, whatever happens.

    Persistent workers may be in the middle of the user's epoch, so they are set aside. Yields the
    loaders that had some.
    """
    loaders = reachable.persistent_loaders
    undo: list[Callable[[], object]] = [
        *(functools.partial(setattr, leaf, "grad", leaf.grad) for leaf in reachable.leaves),
        *(functools.partial(_rebind, loader, dict(vars(loader))) for loader in loaders),
        RandomState(device, reachable).restore,
    ]
    snapshot = Snapshot(reachable.modules)
    try:
        started = [loader for loader in loaders if _iterators(loader)]
        dismiss_workers(loaders)
        for leaf in reachable.leaves:
            leaf.grad = None
        with torch.enable_grad():
            yield started
    finally:
        # An impatient second Ctrl-C must not leave the model half restored.
        interrupt = None
        while True:
            try:
                with contextlib.ExitStack() as steps:
                    for step in (*undo, snapshot.restore):
                        steps.callback(step)
                break
            except KeyboardInterrupt as error:
                interrupt = error
        if interrupt:
            raise interrupt
