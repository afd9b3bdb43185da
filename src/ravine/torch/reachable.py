"""Finds the state that a training step can change, starting from the model, loss and batches.

A loss closes over a second network, and a data set keeps a generator of its own. Neither is handed
to Ravine, so references are followed: attributes, closures, and the globals that users' code names.
"""

import functools
import itertools
import random
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_DEEPEST = 12
# A longer collection holds examples, and only its start is searched.
_LONGEST = 256


class Reachable:
    def __init__(self, functions: Iterable[object], loaders: Iterable[object]) -> None:
        data = list(_walk(loaders))
        found = list({id(value): value for value in (*_walk(functions), *data)}.values())
        self.modules: list[nn.Module] = _among(found, nn.Module)
        self.leaves: list[Tensor] = [
            tensor
            for tensor in dict.fromkeys(
                [*_among(found, Tensor), *(p for m in self.modules for p in m.parameters(False))]
            )
            if tensor.is_leaf and tensor.requires_grad
        ]
        """Whatever a backward pass may give a gradient."""
        self.generators = [
            generator
            for generator in _among(found, GENERATORS)
            if not isinstance(generator, random.SystemRandom)
        ]
        self.persistent_loaders: list[DataLoader[Any]] = [
            loader for loader in _among(data, DataLoader) if loader.persistent_workers
        ]
        self.data_sources: list[object] = [
            value
            for value in data
            if (hasattr(type(value), "__iter__") or hasattr(type(value), "__getitem__"))
            and hasattr(value, "__dict__")
            and not isinstance(value, Tensor | nn.Module | Iterator)
            and not any(value is loader for loader in self.persistent_loaders)
        ]
        """Loaders, samplers and data sets, which may count epochs or keep a position."""


def _among(values: Iterable[object], kind: type | tuple[type, ...]) -> list[Any]:
    # Not `isinstance`: a proxy may claim the class of what it wraps.
    return [value for value in values if issubclass(type(value), kind)]


def _walk(roots: Iterable[object]) -> Iterator[object]:
    seen: dict[int, object] = {}
    level = list(roots)
    for _ in range(_DEEPEST):
        deeper: list[object] = []
        for value in level:
            if id(value) not in seen:
                seen[id(value)] = value
                yield value
                deeper += _references(value)
        level = deeper


def _references(value: Any) -> Iterable[object]:
    kind = type(value)
    if issubclass(kind, (Tensor, np.ndarray, ModuleType, Iterator, *GENERATORS)):
        return ()
    if kind is FunctionType:
        return _used_by(value)
    if kind in (MethodType, BuiltinMethodType):
        return value.__self__, getattr(value, "__func__", None)
    if kind is functools.partial:
        return value.func, value.args, value.keywords
    if issubclass(kind, type):
        return [*vars(value).values(), *value.__bases__] if _is_users(value.__module__) else ()
    held = [kind, *getattr(value, "__dict__", {}).values()]
    if issubclass(kind, nn.Module):
        held += value.modules()
    elif issubclass(kind, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        is_data = not isinstance(next(iter(items), None), (Dataset, nn.Module, *GENERATORS))
        held += itertools.islice(items, _LONGEST if is_data else None)
    return held


def _used_by(function: FunctionType) -> Iterator[object]:
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    if _is_users(function.__module__):
        names = list(_names(function.__code__))
        for value in map(function.__globals__.get, names):
            yield value
            if type(value) is ModuleType and _is_users(value.__name__):
                yield from map(vars(value).get, names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(module: str) -> bool:
    """A library's globals are its own affair, and lead to everything else in the process."""
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module not in sys.builtin_module_names and not path.startswith(_LIBRARIES)
