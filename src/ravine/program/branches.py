"""Find the work that only one side of a `where` needs, so that a back end can skip it.

Skipping changes no result. It pays in a sweep too, since neighbouring cells mostly go the same way.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

# Less than this is done sooner than it is decided on.
_LEAST_SKIPPED = 8
# More at once would not stay in the registers.
_MOST_INTERLEAVED = 160

Condition = tuple[int, bool]
"""A slot, and what it must be."""


class Stretch(NamedTuple):
    conditions: list[Condition]
    """Each may be read only if those before it hold."""
    slots: list[int]
    kept: list[int]
    """The slots that are read after the stretch."""


def stretches(
    operations: dict[int, tuple[str, tuple[int, ...]]], outputs: Sequence[int]
) -> list[Stretch]:
    """The slots of `operations`, grouped by the conditions on which they are needed."""
    guards = dict.fromkeys(outputs, frozenset[Condition]())
    last_read = dict.fromkeys(outputs, max(operations, default=0) + 1)
    for slot, (op, args) in reversed(operations.items()):
        for place, arg in enumerate(args):
            guard = guards[slot]
            if op == "where" and place:
                guard |= {(args[0], place == 1)}
            guards[arg] = guards.get(arg, guard) & guard
            last_read.setdefault(arg, slot)
    sizes = Counter(condition for slot in operations for condition in guards[slot])

    def worthwhile(slot: int) -> list[Condition]:
        known = (condition for condition in guards[slot] if condition[0] < slot)
        return sorted(condition for condition in known if sizes[condition] >= _LEAST_SKIPPED)

    def interleaved(slots: list[int]) -> list[int]:
        """Level by level, so that one chain of arithmetic fills the waits of another."""
        levels: dict[int, int] = {}
        for slot in slots:
            levels[slot] = 1 + max(levels.get(arg, 0) for arg in operations[slot][1])
        return sorted(slots, key=levels.__getitem__) if len(slots) <= _MOST_INTERLEAVED else slots

    groups = ((conditions, [*slots]) for conditions, slots in groupby(operations, worthwhile))
    return [
        Stretch(conditions, interleaved(slots), [s for s in slots if last_read[s] > slots[-1]])
        for conditions, slots in groups
    ]
