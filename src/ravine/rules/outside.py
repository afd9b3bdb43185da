"""Notice what a rule's function does beside its update: draw random numbers, or change a global."""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import isclass, isfunction, ismethod, ismodule
from typing import Any

_GENERATORS = ("Generator", "RandomState", "Random")


def _referred_to(name: str, value: Any, home: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The data that a function can reach by name, through helpers of its own module too."""
    if id(value) in seen or ismodule(value) or isclass(value):
        return
    if isinstance(value, partial):
        parts = {name: value.func, **value.keywords}
    elif ismethod(value):
        parts = {"self": value.__self__, name: value.__func__}
    elif type(value).__module__ != home and not isfunction(value):
        yield name, value
        return
    elif isfunction(value) and value.__module__ == home:
        code, scope = value.__code__, value.__globals__
        parts = {key: scope[key] for key in code.co_names if key in scope} | vars(value)
        parts |= {f"a default of {name}": value.__defaults__}
        for key, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not yet assigned.
                parts[key] = cell.cell_contents
    else:
        parts = {f"{name}.{key}": part for key, part in getattr(value, "__dict__", {}).items()}
    seen.add(id(value))
    for key, part in parts.items():
        yield from _referred_to(key, part, home, seen)


class Surroundings:
    """What a function refers to, as it is now."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        home = getattr(function, "func", function).__module__
        self.values: dict[str, bytes] = {}
        self.generators: list[bytes] = []
        for module, state in (("random", "getstate"), ("numpy.random", "get_state")):
            if module in sys.modules:
                self.generators.append(pickle.dumps(getattr(sys.modules[module], state)()))
        for name, value in _referred_to(getattr(function, "__name__", ""), function, home, set()):
            with suppress(Exception):  # What cannot be pickled goes unwatched.
                if type(value).__name__ in _GENERATORS:
                    self.generators.append(pickle.dumps(value))
                else:
                    self.values[name] = pickle.dumps(value)

    def has_drawn(self) -> bool:
        return Surroundings(self.function).generators != self.generators

    def changed(self) -> list[str]:
        now = Surroundings(self.function).values
        return [name for name, value in now.items() if self.values.get(name) != value]
