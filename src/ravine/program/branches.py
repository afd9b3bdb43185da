"""Find the work that only one side of a `where` needs, so that a back end can skip it.

A function such as tanh has one formula near 0 and another far from it, and a program holds both.
A back end's `only_if` puts each behind an `if`, which changes no result. A vector skips a formula
only if none of its lanes needs it, but neighbouring cells of a sweep mostly go the same way: sweeps
of losses with tanh or cosh run 1.5 to 1.7 times as fast for it.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

# Fewer operations than this take less time than the test that would skip them.
_FEWEST_SKIPPED = 8

Operations = dict[int, tuple[str, tuple[int, ...]]]
"""For each slot, in order: its operation, and the slots of its operands."""

Condition = tuple[int, bool]
"""A slot, and whether it must be true or false."""


class Block(NamedTuple):
    """Consecutive operations that are needed on the same conditions."""

    conditions: list[Condition]
    """Each may be read only if those before it hold."""
    slots: list[int]
    results: list[int]
    """Those of its slots that are read after it."""


def split_into_blocks(operations: Operations, outputs: Sequence[int]) -> list[Block]:
    needed_when = _conditions_by_slot(operations, outputs)
    skipped_by = Counter(condition for slot in operations for condition in needed_when[slot])
    last_reader = _last_readers(operations, outputs)

    def worth_testing(slot: int) -> list[Condition]:
        """The slot's conditions that are worked out before it, and that save enough."""
        return sorted(
            (tested, must_hold)
            for tested, must_hold in needed_when[slot]
            if tested < slot and skipped_by[tested, must_hold] >= _FEWEST_SKIPPED
        )

    blocks = []
    for conditions, group in groupby(operations, worth_testing):
        slots = list(group)
        results = [slot for slot in slots if last_reader[slot] > slots[-1]]
        blocks.append(Block(conditions, slots, results))
    return blocks


def _conditions_by_slot(
    operations: Operations, outputs: Sequence[int]
) -> dict[int, frozenset[Condition]]:
    """For each slot, the conditions that hold whenever it is needed."""
    needed_when = dict.fromkeys(outputs, frozenset[Condition]())
    for slot, (op, args) in reversed(operations.items()):
        for place, arg in enumerate(args):
            conditions = needed_when[slot]
            # where(c, a, b) needs a only if c is true, and b only if it is false.
            if op == "where" and place > 0:
                conditions |= {(args[0], place == 1)}
            # A slot with several readers keeps only the conditions that all of them share.
            needed_when[arg] = needed_when.get(arg, conditions) & conditions
    return needed_when


def _last_readers(operations: Operations, outputs: Sequence[int]) -> dict[int, int]:
    """For each slot, the last one that reads it. An output is read after them all."""
    last_reader = {arg: slot for slot, (_, args) in operations.items() for arg in args}
    end = max(operations, default=0) + 1
    return last_reader | dict.fromkeys(outputs, end)
