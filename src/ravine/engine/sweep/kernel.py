"""Compile a traced update into a loop over the cells of one block.

Time is the outer loop and the lanes the inner one, with constant offsets and length, which is
what lets LLVM use vector instructions. There is no fastmath and no fused multiply-add, so a cell
follows its single run bit for bit.
"""

import math
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numba
from numba import types

from ravine.engine.sweep import blocks
from ravine.engine.sweep.blocks import LANES
from ravine.objectives.formula import sine
from ravine.objectives.formula.program import SCALAR_FUNCTIONS, SCALAR_SYNTAX, Program, define

_SHIFTS = {"sin": 0.0, "cos": 1.0}
_FLOATS = types.CPointer(types.float64)
_SIGNATURE = types.void(_FLOATS, _FLOATS, _FLOATS, types.intp, types.intp, types.boolean)
_FUNCTIONS = SCALAR_FUNCTIONS | {
    "shifted_sine": numba.njit(error_model="numpy", forceinline=True)(sine.shifted_sine),
    "fabs": math.fabs,
}
_compiling = threading.Lock()


class Kernel(NamedTuple):
    steps: Any
    """A C function, so that one compiled driver serves every formula."""
    scratch_size: int


def cost(program: Program) -> int:
    """Roughly the number of machine operations, to which compile time is proportional."""
    return sum(40 if instruction.op in _SHIFTS else 1 for instruction in program.instructions)


def compile_kernel(program: Program, dimension: int) -> Kernel:
    with _compiling:
        return _compile(program, dimension)


@lru_cache(maxsize=64)
def _compile(program: Program, dimension: int) -> Kernel:
    writer = _Writer(program, dimension)
    function = define("steps", writer.source(), _FUNCTIONS)
    steps = numba.cfunc(_SIGNATURE, error_model="numpy")(function)
    return Kernel(steps, writer.row_count * LANES)


def _cell(row: int) -> str:
    return f"w[{row * LANES} + i]"


def _under(header: str, lines: list[str]) -> list[str]:
    return [header, *(f"    {line}" for line in lines)]


def _over_lanes(lines: list[str]) -> list[str]:
    return _under(f"for i in range({LANES}):", lines)


class _Writer:
    def __init__(self, program: Program, dimension: int) -> None:
        self.program, self.dimension = program, dimension
        self.row_count = blocks.X + len(program.outputs) - 1
        rows = [*range(blocks.X, self.row_count), blocks.LR, blocks.MOMENTUM, blocks.MOMENTUM]
        # Slots that each lane loads from a row. The probe's momentum is the momentum.
        self.in_rows = dict(enumerate(rows))

    def source(self) -> list[str]:
        d, first_noise = self.dimension, len(self.in_rows)
        noise = [f"t{first_noise + k} = noise[{d} * step + {k}]" for k in range(d)]
        parameters = (f"t{slot}" for slot in range(first_noise + d, self.program.input_count))
        settings = [f"{name} = settings[{k}]" for k, name in enumerate(["target", *parameters])]
        remember, compare = self._watch()
        body = [*noise, *self._sines(), *self._update(), *_under("if watch:", compare)]
        lines = [
            *_under("if watch and first == 0:", remember),
            *_under("for step in range(first, end):", body),
        ]
        return _under("def steps(w, noise, settings, first, end, watch):", [*settings, *lines])

    def _watch(self) -> tuple[list[str], list[str]]:
        """For the cycle window: lines that remember x and v, and lines that compare with them."""
        motion = range(2 * self.dimension)
        pairs = [(_cell(blocks.X + row), _cell(self.row_count + row)) for row in motion]
        least, nearest = _cell(self.row_count + len(motion)), _cell(blocks.NEAREST)
        self.row_count += len(motion) + 1
        distance = " + ".join(f"fabs({now} - {then})" for now, then in pairs)
        compare = [
            # By way of a spare row: in place it would be a masked store, which is slow on AMD.
            *_over_lanes([f"{least} = min({nearest}, {distance})"]),
            *_over_lanes([f"{nearest} = {least}"]),
            *_under("if step == 0:", _over_lanes([f"{_cell(blocks.STRIDE)} = {least}"])),
        ]
        return _over_lanes([f"{then} = {now}" for now, then in pairs]), compare

    def _compute(self, wanted: list[int]) -> list[str]:
        return [
            f"t{slot} = {_cell(self.in_rows[slot])}"
            if slot in self.in_rows
            else self.program.line(slot, SCALAR_SYNTAX)
            for slot in self.program.needed(wanted, self.in_rows)
            if slot in self.in_rows or slot >= self.program.input_count
        ]

    def _sines(self) -> list[str]:
        """Each sine or cosine gets a vector loop, and a scalar one for the rare huge angle."""
        lines = []
        for slot, (op, args, _) in enumerate(self.program.instructions):
            if op not in _SHIFTS:
                continue
            angle, result = _cell(self.row_count), _cell(self.row_count + 1)
            vector = [
                *self._compute([args[0]]),
                f"{angle} = t{args[0]}",
                f"{result} = shifted_sine(t{args[0]}, {_SHIFTS[op]})",
                f"huge += fabs(t{args[0]}) > {sine.REACH}",
            ]
            mend = _under(
                f"if fabs({angle}) > {sine.REACH}:", [f"{result} = {op}({angle})", "huge -= 1"]
            )
            # A while loop, which LLVM spends no time on unrolling.
            lines += [
                "huge = 0",
                *_over_lanes(vector),
                "i = 0",
                *_under("while huge:", [*mend, "i += 1"]),
            ]
            self.in_rows[slot] = self.row_count + 1
            self.row_count += 2
        return lines

    def _update(self) -> list[str]:
        loss, *carried = (f"t{slot}" for slot in self.program.outputs)
        hits, total = _cell(blocks.HITS), _cell(blocks.TOTAL)
        return _over_lanes(
            [
                *self._compute(self.program.outputs),
                f"{hits} = 2.0 * {hits} + (1.0 if {loss} <= target else 0.0)",
                f"{total} += {loss}",
                *(f"{_cell(row)} = {new}" for row, new in enumerate(carried, blocks.X)),
            ]
        )
