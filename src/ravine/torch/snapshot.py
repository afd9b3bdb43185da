"""Copies of a model's values and of the random state, kept off the accelerator."""

import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def parked(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


class Snapshot:
    """Parameters, buffers, modes and plain attributes."""

    def __init__(self, model: nn.Module, earlier: "Snapshot | None" = None) -> None:
        self._values: dict[Tensor, Tensor] = {}
        for tensor in (*model.parameters(), *model.buffers()):
            value = parked(tensor)
            # Frozen parameters are often most of a model, and one copy of them is enough.
            if earlier and isinstance(tensor, nn.Parameter) and not tensor.requires_grad:
                known = earlier._values[tensor]
                value = known if torch.equal(known, value) else value
            self._values[tensor] = value
        # A forward pass may rebind a buffer or an attribute instead of writing into it.
        self._tables = [
            (table, dict(table)) for m in model.modules() for table in (vars(m), m._buffers)
        ]

    def restore(self) -> None:
        for table, entries in self._tables:
            for added in table.keys() - entries.keys():
                del table[added]
            table.update(entries)
        for tensor, value in self._values.items():
            # Through `.data`, so that a graph the user is holding stays valid.
            if tensor.shape != value.shape:
                tensor.data = value.to(tensor.device, copy=True)
            else:
                _write(tensor.data, value)
        torch.clear_autocast_cache()


def _write(target: Tensor, value: Tensor) -> None:
    if target.layout == torch.strided and 0 in target.stride():
        # An expanded tensor holds each number once, and can be written only so.
        once = tuple(slice(None if stride else 1) for stride in target.stride())
        target, value = target[once], value[once]
    target.copy_(value)


class RandomState:
    """Every generator that a model or its loaders may draw from."""

    def __init__(self, device: torch.device, *loaders: object) -> None:
        parts = [part for loader in loaders for part in (loader, *samplers(loader))]
        generators = [torch.default_generator, *(getattr(p, "generator", None) for p in parts)]
        self._generators = [
            (g, g.get_state()) for g in generators if isinstance(g, torch.Generator)
        ]
        self._epochs = [
            (p, p.epoch) for p in parts if hasattr(p, "set_epoch") and hasattr(p, "epoch")
        ]
        self._python = random.getstate()
        self._numpy = np.random.get_state()  # noqa: NPY002
        self._device = device
        if device.type != "cpu":
            self._accelerator = torch.get_device_module(device).get_rng_state(device)

    def restore(self) -> None:
        for generator, state in self._generators:
            generator.set_state(state)
        for sampler, epoch in self._epochs:
            sampler.set_epoch(epoch)
        random.setstate(self._python)
        np.random.set_state(self._numpy)  # noqa: NPY002
        if self._device.type != "cpu":
            torch.get_device_module(self._device).set_rng_state(self._accelerator, self._device)

    def seed(self, seed: int) -> None:
        """Seed the generators that `restore` puts back, and no others."""
        for generator, _ in self._generators:
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if self._device.type != "cpu":
            state = torch.Generator(self._device).manual_seed(seed).get_state()
            torch.get_device_module(self._device).set_rng_state(state, self._device)


def samplers(loader: object) -> list[Any]:
    batch_sampler = getattr(loader, "batch_sampler", None)
    found = [
        getattr(loader, "sampler", None),
        batch_sampler,
        getattr(batch_sampler, "sampler", None),
    ]
    return [sampler for sampler in found if sampler is not None]


@contextlib.contextmanager
def borrowed(
    model: nn.Module, device: torch.device, loaders: Iterable[object]
) -> Iterator[RandomState]:
    """Lend the model without its gradients, and hand all back as it was, whatever happens."""
    snapshot, randomness = Snapshot(model), RandomState(device, *loaders)
    gradients = [(p, p.grad) for p in model.parameters()]

    def hand_back() -> None:
        snapshot.restore()
        randomness.restore()
        for parameter, gradient in gradients:
            parameter.grad = gradient

    try:
        model.zero_grad()
        with torch.enable_grad():
            yield randomness
    finally:
        # An impatient second Ctrl-C must not leave the model half restored.
        interrupt = None
        while True:
            try:
                hand_back()
                break
            except KeyboardInterrupt as error:
                interrupt = error
        if interrupt:
            raise interrupt
