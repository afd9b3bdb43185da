"""The compiled update: one loop that reads and writes each value once.

All of the loop is in this file, because Numba's disk cache watches this file alone.
The loop trusts the addresses it is given; `ravine.torch.native` is its only caller.
"""

import platform
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# A job is an array of int64: these fields, then up to four columns with an address for each
# tensor: parameters, gradients, momentum buffers if any, compensations if any.
NEXT_PIECE, PIECE_COUNT, TENSOR_COUNT, PIECES, COEFFICIENTS, SUMS, HEADER = range(7)

# Statistics are summed in the update's own type over this many values, and then in float64.
BLOCK = 2048
# A block's sum of squares outside this range may have lost terms in float32.
TINY, HUGE = 1e-25, 1e37

I16, I32, F32 = ir.IntType(16), ir.IntType(32), ir.FloatType()


def _pointer(typing: Any, address: Any, kind: Any) -> Any:
    """An integer address as a pointer to values of a NumPy type."""
    result = types.CPointer(kind.instance_type)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(address, kind), emit


def _scratch(typing: Any, kind: Any) -> Any:
    """Room for one block on the thread's stack."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(kind.instance_type), BLOCK)

    return types.CPointer(kind.instance_type)(kind), emit


def _claim(typing: Any, counter: Any) -> Any:
    """Atomically take the counter's next number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


def _add_scaled(typing: Any, x: Any, y: Any, alpha: Any) -> Any:
    """x + alpha·y, rounded once where the processor can, as in `torch.add`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        real = values[0].type
        fused = ir.FunctionType(real, [real] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [real], fused), values[::-1]
        )

    return x(x, x, x), emit


def _tally(typing: Any, total: Any, x: Any, y: Any) -> Any:
    """total + x·y, as wide as the total. Only these sums may be reordered, so they vectorise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = ("reassoc", "contract", "nsz")
        return builder.fadd(values[0], builder.fmul(*values[1:], flags=flags), flags=flags)

    return total(total, total, total), emit


def _widen(typing: Any, stored: Any) -> Any:
    """A stored value as a real. Numba has no 16-bit floats: see STORED."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if stored == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(values[0], I32), I32(16)), F32)
        if stored == types.int16:
            return builder.fpext(builder.bitcast(values[0], ir.HalfType()), F32)
        return values[0]

    return (stored if isinstance(stored, types.Float) else types.float32)(stored), emit


def _narrow(typing: Any, real: Any, kind: Any) -> Any:
    """The nearest value of a stored type, ties to even."""
    stored = kind.instance_type

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = values[0]
        if stored == types.uint16:
            bits = builder.bitcast(x, I32)
            odd = builder.and_(builder.lshr(bits, I32(16)), I32(1))
            rounded = builder.lshr(builder.add(builder.add(bits, I32(0x7FFF)), odd), I32(16))
            is_nan = builder.fcmp_unordered("uno", x, x)
            return builder.trunc(builder.select(is_nan, I32(0x7FC0), rounded), I16)
        if stored == types.int16:
            return builder.bitcast(builder.fptrunc(x, ir.HalfType()), I16)
        return x

    return stored(real, kind), emit


pointer, scratch, claim, add_scaled, tally, widen, narrow = map(
    extending.intrinsic, (_pointer, _scratch, _claim, _add_scaled, _tally, _widen, _narrow)
)

# The two integer types stand for the bits of the two 16-bit floats.
STORED = {"float64": np.float64, "float32": np.float32, "bfloat16": np.uint16, "float16": np.int16}


@cache
def supports(dtype: str) -> bool:
    if dtype == "float16":
        # Without these instructions LLVM calls a conversion routine that may not be linked.
        _, _, features = cpu_target.target_context.codegen().magic_tuple()
        return "+f16c" in features or platform.machine() in ("arm64", "aarch64")
    return dtype in STORED


@cache
def compiled(dtype: str, buffered: bool, measured: bool) -> Any:
    """A C function that takes pieces from a job until none is left. Threads share the job."""
    stored = STORED[dtype]
    real = np.float64 if dtype == "float64" else np.float32
    compensated = stored is not real
    width, state_width = np.dtype(stored).itemsize, np.dtype(real).itemsize

    def work(job: Any) -> None:
        tensors, count = job[TENSOR_COUNT], job[PIECE_COUNT]
        pieces = pointer(job[PIECES], np.int64)
        sums = pointer(job[SUMS], np.float64)
        # In the order of `ravine.torch.settings.Coefficients`.
        given = pointer(job[COEFFICIENTS], np.float64)
        scale, decay, keep, gain = real(given[0]), real(given[1]), real(given[2]), real(given[3])
        direct, lookahead, lr = real(given[4]), real(given[5]), real(given[6])

        # The block's g, in case its sums have to be taken again in float64.
        descended = scratch(real)

        while True:
            piece = claim(job)
            if piece >= count:
                return
            row, first = HEADER + pieces[3 * piece], pieces[3 * piece + 1]
            end = first + pieces[3 * piece + 2]
            stride = BLOCK if measured else end - first
            total_gg = total_bb = total_gb = np.float64(0)
            for start in range(first, end, stride):
                size, at, state_at = min(stride, end - start), start * width, start * state_width
                params = pointer(job[row] + at, stored)
                grads = pointer(job[row + tensors] + at, stored)
                buffers = descended
                if buffered:
                    buffers = pointer(job[row + 2 * tensors] + state_at, real)
                if compensated:
                    lost = pointer(job[row + (2 + buffered) * tensors] + state_at, real)

                gg = bb = gb = real(0)
                for i in range(size):
                    p = widen(params[i])
                    if compensated:
                        # A compensation that no longer rounds away belongs to an overwritten value.
                        whole = p + lost[i]
                        p = whole if widen(narrow(whole, stored)) == p else p
                    g = scale * widen(grads[i])
                    g = add_scaled(g, p, decay) if decay != 0 else g
                    b = direction = g
                    if buffered:
                        b = buffers[i] = add_scaled(keep * buffers[i], g, gain)
                        direction = add_scaled(direct * g, b, lookahead) if lookahead != 0 else b
                    p = add_scaled(p, direction, -lr)
                    rounded = params[i] = narrow(p, stored)
                    if compensated:
                        lost[i] = p - widen(rounded)
                    if measured:
                        descended[i] = g
                        gg, bb, gb = tally(gg, g, g), tally(bb, b, b), tally(gb, g, b)
                if measured and TINY < gg < HUGE and TINY < bb < HUGE:
                    total_gg, total_bb, total_gb = total_gg + gg, total_bb + bb, total_gb + gb
                elif measured:
                    for i in range(size):
                        total_gg = tally(total_gg, descended[i], descended[i])
                        total_bb = tally(total_bb, buffers[i], buffers[i])
                        total_gb = tally(total_gb, descended[i], buffers[i])
            if measured:
                sums[piece], sums[count + piece] = total_gg, total_bb
                sums[2 * count + piece] = total_gb

    # Cached variants that shared a name could be linked to each other's code.
    work.__qualname__ = f"sgd_{dtype}_{buffered:d}{measured:d}"
    return c_function(work)


def c_function(source: Any) -> Any:
    """Compile a function of a job, or load it from the disk."""
    function: Any = CFunc(
        source, ((types.CPointer(types.int64),), types.void), locals={}, options={}
    )
    with suppress(RuntimeError):  # No folder that Numba knows is writable: compile every time.
        function._cache = _QuickCache(source)
    function.compile()
    return function


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, without the half second in which it readies a compiler it won't use."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk is no reason to stop training.
            super().save_overload(signature, data)
