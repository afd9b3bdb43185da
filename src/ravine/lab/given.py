"""Python objects that a notebook gave its lab. A scenario holds their names, and never code."""

from itertools import count
from typing import Any

PYTHON_PREFIX = "python:"
_SERIALS = count(1)


def is_given(name: object) -> bool:
    return isinstance(name, str) and name.startswith(PYTHON_PREFIX)


class Given:
    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def name(self, thing: object) -> str:
        """A name that no other lab has, and new each time, so that the page asks afresh."""
        name = f"{PYTHON_PREFIX}{next(_SERIALS)}"
        self._objects[name] = thing
        return name

    def meaning(self, kind: str, value: Any) -> Any:
        """The object that this names, or else the value itself."""
        if is_given(value) and value not in self._objects:
            raise ValueError(
                f"This {kind} is a Python function, known only to the lab it was given to."
            )
        return self._objects[value] if is_given(value) else value
