"""A rule as text. It may come from a stranger, so it is never run as Python.

Python's parser makes a tree of it. `expressions` and `statements` turn each node that they know
into a small function of a `Frame`, and refuse every other by name. The text's only values are
numbers and vectors. It can call `gradient` and `library`'s functions, but cannot take hold of them.
"""

from ravine.rules.text.copies import of_built_in
from ravine.rules.text.definition import MAX_CHARACTERS
from ravine.rules.text.function import WORK_SO_FAR, TextFunction, time_limit
from ravine.rules.text.mistakes import RuleTextError

__all__ = [
    "MAX_CHARACTERS",
    "WORK_SO_FAR",
    "RuleTextError",
    "TextFunction",
    "of_built_in",
    "time_limit",
]
