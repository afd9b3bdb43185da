"""A rule's trace on a formula, applied over and over to one position, with every result kept."""

import sys
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from ravine.objectives.formula import Symbolic
from ravine.objectives.objective import Floats
from ravine.program import llvm
from ravine.program.code import Program
from ravine.program.llvm import Register, Registers
from ravine.program.symbols import Symbol

# Compiling takes about as long as this many updates in Python, and one more for each operation.
# Loading the compiler takes as long as this many operations.
_UPDATES_TO_COMPILE, _OPERATIONS_TO_LOAD = 750, 1_000_000
_MOST_COMPILED = 12_000


class Recorder:
    """Both programs take the position and the state, and then a row: the step, the settings, the
    noise and the parameters. Compiled or not, they give the same bits."""

    def __init__(self, formula: Symbolic, rule: Program, state: int) -> None:
        d = len(formula.coordinates)
        x, noise, *kept = (Symbol.unknown(d) for _ in range(2 + state))
        step, *values = (Symbol.unknown() for _ in range(rule.input_count - 2 - state))
        parameters = [Symbol.unknown() for _ in formula.parameters]
        probe = rule(x, x, step, *kept, *values)[0].for_each(d)
        g = formula.gradient_of(probe, parameters) + noise
        after = [part.for_each(d) for part in rule(x, g, step, *kept, *values)[1:]]
        inputs = [x, *kept, step, *values, noise, *parameters]
        self.lookahead = Program.of(inputs, [probe])
        self.update = Program.of(inputs, [probe, g, *after])
        """Gives the point of the gradient, the gradient, the next position and the next state."""
        self._carried, self._updates = d * (1 + state), 0

    def is_compiled_for(self, steps: int) -> bool:
        """Counts the steps, so that many short runs, as under a slider, earn it too."""
        self._updates += steps
        size, loaded = len(self.update.expanded.instructions), "llvmlite.binding" in sys.modules
        cost = _UPDATES_TO_COMPILE + size + (0 if loaded else _OPERATIONS_TO_LOAD / size)
        return llvm.AVAILABLE and self._updates >= cost and size <= _MOST_COMPILED

    def interpreted(self, carried: Floats, rows: Floats) -> Floats:
        """The update's outputs for each row."""
        update, now, kept = self.update.on_floats, carried.tolist(), slice(-self._carried, None)
        flat: list[float] = []
        for row in rows.tolist():
            flat += (results := update(*now, *row))
            now = results[kept]
        return np.fromiter(flat, float, len(flat)).reshape(len(rows), -1)

    def compiled(self, carried: Floats, rows: Floats) -> Floats:
        records = np.empty((1 + len(rows), len(self.update.outputs)))
        records[0, -self._carried :] = carried
        self._kernel(records, np.ascontiguousarray(rows), len(rows))
        return records[1:]

    @cached_property
    def _kernel(self) -> Callable[..., None]:
        program, f = self.update.expanded, llvm.Function(2, 1, 1)
        records, rows, steps = f.arguments
        size, width = len(program.outputs), program.input_count - self._carried

        def step(index: Register) -> Registers:
            record, row = (
                f.address(array, f.integer("mul", index, length))
                for array, length in ((records, size), (rows, width))
            )
            known = [f.load("double", record, k) for k in range(size - self._carried, size)]
            known += [f.load("double", row, k) for k in range(width)]
            outputs = program.interpret(
                dict(enumerate(known)), f.operate, f.constant, only_if=f.only_if
            )
            for place, output in enumerate(outputs, size):
                f.store(f.number(output), record, place)
            return ()

        f.loop((0, steps, 1), step)
        return f.compile()


recorder = lru_cache(maxsize=64)(Recorder)
