"""Compile a traced update into a loop over grid cells.

A block holds LANES cells as rows of one flat buffer. Time is the outer loop and the lanes the
inner one, with constant offsets and length, which is what lets LLVM use vector instructions.
There is no fastmath and no fused multiply-add, so a cell follows its single run bit for bit.
"""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from textwrap import indent
from typing import NamedTuple

import numba

from ravine.objectives.formula import sine
from ravine.objectives.formula.program import SCALAR_FUNCTIONS, SCALAR_SYNTAX, Program, define

LANES = 32
# A block whose state repeats after this many steps will for ever, so whole rounds are skipped.
# That is exact, and covers blocks that have diverged, converged or are cycling.
_ROUND = 32
_SHIFTS = {"sin": 0.0, "cos": 1.0}
_SIGNATURE = "void(f8[:, ::1], f8[::1], f8[:, ::1], f8[::1], f8, b1)"
_FUNCTIONS = SCALAR_FUNCTIONS | {
    "shifted_sine": numba.njit(error_model="numpy", forceinline=True)(sine.shifted_sine),
    "fabs": math.fabs,
}
_compiling = threading.Lock()

_TEMPLATE = """\
def kernel(blocks, w, noise, parameters, target, watch):
{parameters}
    steps = len(noise)
    for block in range(len(blocks)):
        for j in range({stored}):
            w[j] = blocks[block, j]
        for j in range({carried}):
            w[{earlier} + j] = w[{watched} + j] = w[j]
        step = 0
        while step < steps:
{noise}
{update}
            step += 1
            if watch:
                for i in range({lanes}):
                    distance = 0.0
                    for row in range({motion_rows}):
                        j = row * {lanes} + i
                        distance += fabs(w[j] - w[{watched} + j])
                    w[{nearest} + i] = min(w[{nearest} + i], distance)
                    w[{stride} + i] = distance if step == 1 else w[{stride} + i]
            if step % {round} == 0:
                changed = False
                for j in range({carried}):
                    changed |= w[j] != w[{earlier} + j]
                    w[{earlier} + j] = w[j]
                if not changed:
                    skipped = (steps - step) // {round} * {round}
                    step += skipped
                    for i in range({lanes}):
                        w[{stayed} + i] += skipped * (w[{stayed} + i] >= {round})
        for j in range({stored}):
            blocks[block, j] = w[j]
"""


class Rows(NamedTuple):
    """The rows of a block that follow x, v and the rule's state."""

    lr: int
    momentum: int
    waiting: int
    """1 until the loss has come down to the target, then 0."""
    waited: int
    stayed: int
    """For how many steps in a row the loss has been at the target."""
    health: int
    """The loss plus the next position's coordinates: not finite once the cell has failed."""
    nearest: int
    stride: int

    @classmethod
    def after(cls, carried: int) -> "Rows":
        return cls(*range(carried, carried + len(cls._fields)))


class Kernel(NamedTuple):
    advance: Callable[..., None]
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
    function = define("kernel", writer.source().splitlines(), _FUNCTIONS)
    # nogil with ordinary threads, as Numba's own pool may abort when two callers enter it.
    compiled = numba.njit(_SIGNATURE, nogil=True, error_model="numpy")(function)
    return Kernel(compiled, writer.row_count * LANES)


def _cell(row: int) -> str:
    return f"w[{row * LANES} + i]"


def _over_lanes(lines: list[str]) -> list[str]:
    return [f"for i in range({LANES}):", *(f"    {line}" for line in lines)]


class _Writer:
    def __init__(self, program: Program, dimension: int) -> None:
        self.program, self.dimension = program, dimension
        self.carried = len(program.outputs) - 1
        self.rows = Rows.after(self.carried)
        self.stored = self.carried + len(self.rows)
        self.row_count = self.stored + 2 * self.carried
        lane_rows = [*range(self.carried), self.rows.lr, self.rows.momentum]
        # Slots that each lane loads from a row. The probe's momentum is the momentum.
        self.in_rows = dict(enumerate([*lane_rows, self.rows.momentum]))
        self.first_noise = len(self.in_rows)

    def source(self) -> str:
        noise = [f"t{self.first_noise + k} = noise[step, {k}]" for k in range(self.dimension)]
        slots = range(self.first_noise + self.dimension, self.program.input_count)
        parameters = [f"t{slot} = parameters[{k}]" for k, slot in enumerate(slots)]
        return _TEMPLATE.format(
            parameters=indent("\n".join(parameters), " " * 4),
            noise=indent("\n".join(noise), " " * 12),
            update=indent("\n".join([*self._sines(), *self._update()]), " " * 12),
            lanes=LANES,
            round=_ROUND,
            motion_rows=2 * self.dimension,
            carried=self.carried * LANES,
            stored=self.stored * LANES,
            earlier=self.stored * LANES,
            watched=(self.stored + self.carried) * LANES,
            stayed=self.rows.stayed * LANES,
            nearest=self.rows.nearest * LANES,
            stride=self.rows.stride * LANES,
        )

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
                f"huge |= fabs(t{args[0]}) > {sine.REACH}",
            ]
            scalar = [f"if fabs({angle}) > {sine.REACH}:", f"    {result} = {op}({angle})"]
            lines += ["huge = False", *_over_lanes(vector), "if huge:"]
            lines += [f"    {line}" for line in _over_lanes(scalar)]
            self.in_rows[slot] = self.row_count + 1
            self.row_count += 2
        return lines

    def _update(self) -> list[str]:
        """Results go to spare rows and are copied back.

        Written in place, each choice would compile to a masked store, which is very slow on AMD.
        """
        loss, *carried = (f"t{slot}" for slot in self.program.outputs)
        spare, waiting = self.row_count, _cell(self.rows.waiting)
        stayed = _cell(self.rows.stayed)
        self.row_count += self.carried
        update = [
            *self._compute([*self.program.outputs, *range(self.carried)]),
            f"hit = 1.0 if {loss} <= target else 0.0",
            f"{waiting} -= {waiting} * hit",
            f"{stayed} = ({stayed} + 1.0) * hit",
            f"{_cell(self.rows.waited)} += {waiting}",
            f"health = {loss} + {' + '.join(carried[: self.dimension])}",
            f"{_cell(self.rows.health)} = health",
            # A cell that fails keeps its last state, so that the cause can be found.
            "ok = health - health == 0.0",
            *(f"{_cell(spare + row)} = {new} if ok else t{row}" for row, new in enumerate(carried)),
        ]
        copy = [f"for j in range({self.carried * LANES}):", f"    w[j] = w[{spare * LANES} + j]"]
        return [*_over_lanes(update), *copy]
