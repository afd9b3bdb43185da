"""Apply a program over and over to each column of a table: compiled, or else with NumPy."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ravine.program import llvm, wasm
from ravine.program.code import Program
from ravine.program.llvm import Register, Registers

Table = NDArray[np.float64]

# Compile time grows with the number of machine instructions, and faster than it.
_MOST_COMPILED = 12_000
_MOST_INTERLEAVED = 2_400


def scan(program: Program, table: Table, inputs: Table) -> Table:
    """Once for each row of `inputs`, the program takes a column of `table` and then that row, and
    its outputs replace the column's first entries."""
    program = program.expanded
    if (llvm.AVAILABLE or wasm.AVAILABLE) and len(program.instructions) <= _MOST_COMPILED:
        kernel, lanes = _compiled(program, len(table))
        cells = table.shape[1]
        padded = np.empty((len(table), cells + -cells % lanes))
        padded[:, :cells], padded[:, cells:] = table, table[:, -1:]
        kernel(padded, np.ascontiguousarray(inputs), padded.shape[1], len(inputs))
        return padded[:, :cells]
    rows = list(table)
    for shared in inputs:
        rows[: len(program.outputs)] = program(*rows, *shared)
    return np.array(np.broadcast_arrays(*rows))


@lru_cache(maxsize=32)
def _compiled(program: Program, height: int) -> tuple[Callable[..., None], int]:
    """Time is the inner loop, so the columns stay in registers. Several vectors go side by side,
    so that one's arithmetic fills the waits of another's."""
    vectors = min(4, max(1, _MOST_INTERLEAVED // len(program.instructions)))
    if wasm.AVAILABLE:
        return wasm.Kernel(program, height, vectors), 2 * vectors
    f = llvm.Function(2, 2, vectors * llvm.native_lanes())
    table, inputs, cells, steps = f.arguments
    changing, width = len(program.outputs), program.input_count - height

    def block(first: Register) -> None:
        places = [f.integer("add", first, f.integer("mul", cells, row)) for row in range(height)]
        columns = [f.load(f.vector, table, place) for place in places]

        def step(index: Register, *carried: Register) -> Registers:
            row = f.address(inputs, f.integer("mul", index, width))
            known = [
                *carried,
                *columns[changing:],
                *(f.load("double", row, k) for k in range(width)),
            ]
            outputs = program.interpret(dict(enumerate(known)), f.operate, f.constant)
            return [f.spread(f.number(output)) for output in outputs]

        for value, place in zip(
            f.loop((0, steps, 1), step, columns[:changing]), places, strict=False
        ):
            f.store(value, table, place)

    f.loop((0, cells, f.lanes), block)
    return f.compile(), f.lanes
