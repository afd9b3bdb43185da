"""The names in a rule's text, and their values during one update."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ravine.program.symbols import Value
from ravine.rules.text.mistakes import RuleTextError


@dataclass(frozen=True)
class Scope:
    """What each name stands for. That is known once the text is read."""

    imported: Mapping[str, str]
    """Full names, as in {"np": "numpy", "sqrt": "math.sqrt"}."""
    constants: Mapping[str, Value]
    """The numbers that are assigned above the function."""
    variables: frozenset[str] = frozenset()
    """The parameters, and every name that the function assigns to."""
    functions: Mapping[str, int] = field(default_factory=dict)
    """The parameters that are called, such as `gradient`, and how many values each takes."""
    state: str | None = None


@dataclass(slots=True)
class Frame:
    variables: dict[str, Value]
    state: Any = None
    size: Value = 0
    """How many coordinates x has."""
    most_work: int = 0
    work: int = 0
    """How many operations have been done."""
    line: int = 0
    result: Value = None

    def check_work(self, line: int) -> None:
        if self.work > self.most_work:
            raise RuleTextError(
                f"This loop does not end within the limit of {self.most_work:,} operations in one "
                "update. Give it a last round, as in `for _ in range(30):` with `break`.",
                line,
            )


Expression = Callable[[Frame], Value]
