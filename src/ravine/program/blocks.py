"""Run a program on very long vectors, a block at a time, so that its steps stay in the cache."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ravine.program.code import Program
from ravine.program.expression import lift
from ravine.program.symbols import REDUCTIONS, Symbol, Value, apply

_BLOCK = 2**16


def in_blocks(program: Program, inputs: Sequence[Value], spare: list[Value]) -> list[Value]:
    """The program's outputs, in the shape and precision of its first input.

    The other inputs are such arrays or plain numbers. What depends only on numbers is worked out
    once, in float64, and an output of that kind is a number too. The others are written into
    arrays that are taken from `spare` while it has any, since fresh memory is slow.
    """
    like = inputs[0]
    is_vector = tuple(isinstance(value, np.ndarray) for value in inputs)
    on_numbers, on_vectors, is_vector_output = _parts(program, is_vector)
    given = (np.float64(0 if vector else x) for x, vector in zip(inputs, is_vector, strict=True))
    # Python's own numbers take on an array's precision, where NumPy's would widen it.
    numbers = [np.asarray(number).item() for number in on_numbers(*given)]
    outputs: list[Value] = [0] * len(is_vector_output)
    for index in np.flatnonzero(is_vector_output).tolist():
        outputs[index] = spare.pop() if spare else np.empty_like(like)

    needs_whole = any(instruction.op in REDUCTIONS for instruction in program.instructions)
    length = len(like) if needs_whole else _BLOCK
    for first in range(0, len(like), length):
        block = slice(first, first + length)
        parts = [x[block] if vector else x for x, vector in zip(inputs, is_vector, strict=True)]
        for index, result in enumerate(on_vectors(*parts, *numbers)):
            if is_vector_output[index]:
                outputs[index][block] = result
            else:
                outputs[index] = float(result)
    return outputs


@lru_cache(maxsize=64)
def _parts(program: Program, is_vector: Sequence[bool]) -> tuple[Program, Program, list[bool]]:
    """The work on numbers; the rest, which takes those results after the program's own inputs;
    and whether each output is a vector."""
    vectors = {slot for slot, vector in enumerate(is_vector) if vector}
    numbers = []
    for slot, instruction in enumerate(program.instructions):
        if vectors.intersection(instruction.args):
            vectors.add(slot)
        elif instruction.args:
            numbers.append(slot)
    known = {slot: Symbol.unknown() for slot in [*range(program.input_count), *numbers]}
    outputs = program.interpret(dict(known), apply, lambda value: Symbol(lift(value)))
    is_vector_output = [slot in vectors for slot in program.outputs]
    return program.rewritten(numbers), Program.of(known.values(), outputs), is_vector_output
