"""The compiled inner loop: one rule, stepping through batches of a table's rows."""

import hashlib
import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from ravine.rules import Rule, updates

STATE_SLOTS = 4
_ROWS_AHEAD = 4
_FLOATS_IN_A_CACHE_LINE = 8


@cache
def compiled(rule: Rule) -> Callable[..., None]:
    """Compiled on first use, and then kept on disk."""
    probe, update, restarts = _jitable(rule.probe), _jitable(rule.update), rule.restarts
    slots = len(rule.initial_state)
    # Numba's cache watches this file and the captured values, but not the rules' source.
    fingerprint = hashlib.sha256(inspect.getsource(updates).encode()).digest()[:7]
    version = int.from_bytes(fingerprint)

    def advance(
        table: Any, order: Any, batch: int, settings: Any, motion: Any, marks: Any, out: Any
    ) -> None:
        """Step in place, and copy the weights to a row of `out` after each step in `marks`."""
        _ = version
        x, y, centre, inverse_scale, logistic = table
        lr, momentum = settings
        w, v, state = motion
        width = len(w)
        at, row, g = np.empty(width), np.empty(width), np.empty(width)
        first = step = 0
        for record, mark in enumerate(marks):
            while step < mark:
                step += 1
                last = min(first + batch, len(order))
                for j in range(width):
                    at[j] = probe(w[j], v[j], momentum)
                    g[j] = 0.0
                for place in range(first, last):
                    if batch < len(order) and place + _ROWS_AHEAD < len(order):
                        soon = order[place + _ROWS_AHEAD]
                        _prefetch(y, soon)
                        for j in range(0, width, _FLOATS_IN_A_CACHE_LINE):
                            _prefetch(x, soon * width + j)
                    i = order[place]
                    for j in range(width):
                        row[j] = (x[i, j] - centre[j]) * inverse_scale[j]
                    score = _dot(row, at)
                    slope = 1 / (1 + math.exp(-score)) - y[i] if logistic else 2 * (score - y[i])
                    for j in range(width):
                        g[j] += slope * row[j]
                share = 1 / (last - first)
                for j in range(width):
                    before = (state[0, j], state[1, j], state[2, j], state[3, j])
                    w[j], v[j], after = update(w[j], v[j], before, g[j] * share, lr, momentum)
                    for slot in range(slots):
                        state[slot, j] = after[slot]
                if restarts and _dot(g, v) > 0:
                    for j in range(width):
                        v[j] = 0.0
                first = last if last < len(order) else 0
            for j in range(width):
                out[record, j] = w[j]

    # Cached closures that share a name would share their symbols too.
    advance.__qualname__ = f"advance_{rule.name.replace('-', '_')}"
    kernel: Callable[..., None] = numba.njit(advance, cache=True, nogil=True, error_model="numpy")
    return kernel


@cache
def _jitable(function: Callable[..., Any]) -> Callable[..., Any]:
    register_jitable(error_model="numpy")(function)
    return function


def _dot(a: Any, b: Any) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


def _prefetch_definition(typing_context: Any, array: Any, index: Any) -> Any:
    """Shuffled rows defeat the processor's own guess at what is read next."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # Read, keep close, data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return numba.void(array, index), generate


_prefetch = intrinsic(_prefetch_definition)
# Reordering the sum lets it use vector instructions. Infinities and NaN keep their meaning.
register_jitable(fastmath={"reassoc", "contract"})(_dot)
