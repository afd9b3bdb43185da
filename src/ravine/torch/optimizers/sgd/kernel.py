"""The compiled update: one loop that reads and writes each value once.

It is written in LLVM's own terms and compiled in memory, which takes a few hundredths of a second.
The loop trusts the addresses it is given; `native` is its only caller.
"""

import ctypes
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from ravine.program.llvm import machine_code

# A job is an array of int64: these fields, then up to five columns with an entry for each tensor:
# its size in bytes, and the addresses of its parameter, gradient, buffer and compensation.
NEXT_PIECE, TENSOR_COUNT, COEFFICIENTS, SUMS, HEADER = range(5)
# Values that a thread takes at a time. Sums are kept by piece, so threads cannot change them.
PIECE = 1 << 16
# Values in one instruction. It is the same on every processor, and so are the sums.
_LANES = 8

I16, I32, I64 = map(ir.IntType, (16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
# How each type is stored, and its width in bytes.
_STORED = {"float64": (F64, 8), "float32": (F32, 4), "bfloat16": (I16, 2), "float16": (F16, 2)}


@cache
def supports(dtype: str) -> bool:
    if dtype == "float16":
        # Without these instructions LLVM calls a conversion routine that may not be linked.
        arm = platform.machine() in ("arm64", "aarch64")
        return arm or bool(llvm.get_host_cpu_features().get("f16c"))
    return dtype in _STORED


@cache
def compiled(dtype: str, buffered: bool, measured: bool) -> Any:
    """A C function that takes pieces from a job until none is left. Threads share the job."""
    address, engine = machine_code(str(_Writer(dtype, buffered, measured).module), "work")
    function: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
    function.owner = engine
    return function


class _Writer(ir.IRBuilder):  # type: ignore[misc]
    """Writes the function `work(job)`."""

    def __init__(self, dtype: str, buffered: bool, measured: bool) -> None:
        signature = ir.FunctionType(ir.VoidType(), [I64.as_pointer()])
        super().__init__(ir.Function(ir.Module(), signature, "work").append_basic_block())
        self.stored, width = _STORED[dtype]
        self.real = F64 if self.stored == F64 else F32
        self.buffered, self.measured, self.compensated = buffered, measured, width == 2
        (job,) = self.function.args

        def field(at: Any) -> Any:
            return self.load(self.gep(job, [at]))

        def claim() -> Any:
            return self.atomic_rmw("add", job, I64(1), "monotonic")

        count, given = field(I64(TENSOR_COUNT)), field(I64(COEFFICIENTS))
        self.coefficients = [
            self.fptrunc(self.load(self.at(given, F64, I64(i))), self.real) for i in range(7)
        ]
        # Every thread counts its way through all the pieces, and stops at those it has claimed.
        claimed, reached = self.alloca(I64), self.alloca(I64)
        self.store(claim(), claimed)
        self.store(I64(0), reached)
        with self.loop(I64(HEADER), self.add(I64(HEADER), count), 1) as (row, _):
            nbytes, *addresses = [
                field(self.add(row, self.mul(count, I64(column))))
                for column in range(3 + buffered + self.compensated)
            ]
            size = self.udiv(nbytes, I64(width))
            with self.loop(I64(0), size, PIECE) as (start, _):
                piece = self.load(reached)
                with self.if_then(self.icmp_signed("==", piece, self.load(claimed))):
                    end = self.add(start, I64(PIECE))
                    end = self.select(self.icmp_signed("<", end, size), end, size)
                    even = self.and_(end, I64(-_LANES))
                    body = self.span(addresses, start, even, _LANES)
                    tail = self.span(addresses, even, end, 1)
                    for i, total in enumerate(map(self.fadd, body, tail)):
                        slot = self.add(self.mul(piece, I64(3)), I64(i))
                        self.store(total, self.at(field(I64(SUMS)), F64, slot))
                    self.store(claim(), claimed)
                self.store(self.add(piece, I64(1)), reached)
        self.ret_void()

    def span(self, addresses: list[Any], start: Any, end: Any, lanes: int) -> list[Any]:
        """The step that `Coefficients` describes. Returns g·g, b·b and g·b, if measured."""
        reals, wide = ir.VectorType(self.real, lanes), ir.VectorType(F64, lanes)
        scale, decay, keep, gain, direct, lookahead, lr = (
            self.spread(x, reals) for x in self.coefficients
        )
        with self.loop(start, end, lanes, [wide(None)] * 3 * self.measured) as (i, sums):
            before = list(sums)
            param, grad = (self.at(address, self.stored, i, lanes) for address in addresses[:2])
            state = [self.at(address, self.real, i, lanes) for address in addresses[2:]]
            p = self.widen(self.load(param, align=1))
            if self.compensated:
                # A compensation that no longer rounds away belongs to an overwritten value.
                whole = self.fadd(p, self.load(state[-1], align=1))
                fits = self.fcmp_ordered("==", self.widen(self.narrow(whole)), p)
                p = self.select(fits, whole, p)
            g = self.fmul(scale, self.widen(self.load(grad, align=1)))
            b = direction = g = self.unless_zero(decay, self.add_scaled(g, p, decay), g)
            if self.buffered:
                b = self.add_scaled(self.fmul(keep, self.load(state[0], align=1)), g, gain)
                self.store(b, state[0], align=1)
                ahead = self.add_scaled(self.fmul(direct, g), b, lookahead)
                direction = self.unless_zero(lookahead, ahead, b)
            p = self.add_scaled(p, direction, self.fneg(lr))
            rounded = self.narrow(p)
            self.store(rounded, param, align=1)
            if self.compensated:
                self.store(self.fsub(p, self.widen(rounded)), state[-1], align=1)
            if self.measured:
                # In float64, where no square of a float32 overflows or vanishes.
                g, b = self.fpext(g, wide), self.fpext(b, wide)
                sums[:] = map(self.add_scaled, before, (g, b, g), (g, b, b))
        return [
            reduce(self.fadd, (self.extract_element(total, I32(k)) for k in range(lanes)))
            for total in before
        ]

    @contextmanager
    def loop(
        self, start: Any, end: Any, stride: int, carried: Sequence[Any] = ()
    ) -> Iterator[tuple[Any, list[Any]]]:
        """Yields the counter and a list of carried values, in which the body puts their next."""
        entry = self.block
        test, body, done = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        counter, *values = variables = [self.phi(x.type) for x in (start, *carried)]
        self.cbranch(self.icmp_signed("<", counter, end), body, done)
        self.position_at_end(body)
        yield counter, values
        following = self.add(counter, I64(stride)), *values
        for variable, first, then in zip(variables, (start, *carried), following, strict=True):
            variable.add_incoming(first, entry)
            variable.add_incoming(then, self.block)
        self.branch(test)
        self.position_at_end(done)

    def at(self, address: Any, kind: Any, index: Any, lanes: int = 0) -> Any:
        """A pointer to one value of an array, or to a vector of them."""
        pointer = self.gep(self.inttoptr(address, kind.as_pointer()), [index])
        return self.bitcast(pointer, ir.VectorType(kind, lanes).as_pointer()) if lanes else pointer

    def spread(self, x: Any, vector: Any) -> Any:
        first = self.insert_element(vector(None), x, I32(0))
        return self.shuffle_vector(first, first, ir.VectorType(I32, vector.count)(None))

    def unless_zero(self, factor: Any, term: Any, otherwise: Any) -> Any:
        """torch leaves out a term whose factor is 0, which matters where the rest is infinite."""
        return self.select(self.fcmp_ordered("==", factor, factor.type(None)), otherwise, term)

    def add_scaled(self, x: Any, y: Any, alpha: Any) -> Any:
        """x + alpha·y, rounded once where the processor can, as in `torch.add`."""
        name = f"llvm.fmuladd.v{x.type.count}{x.type.element.intrinsic_name}"
        fused = self.module.declare_intrinsic(name, fnty=ir.FunctionType(x.type, [x.type] * 3))
        return self.call(fused, [alpha, y, x])

    def widen(self, x: Any) -> Any:
        reals, words = (ir.VectorType(kind, x.type.count) for kind in (self.real, I32))
        if self.stored == I16:  # A bfloat16 is the upper half of a float32.
            return self.bitcast(self.shl(self.zext(x, words), words(16)), reals)
        return self.fpext(x, reals)

    def narrow(self, x: Any) -> Any:
        """The nearest value of the stored type, ties to even."""
        stored, words = (ir.VectorType(kind, x.type.count) for kind in (self.stored, I32))
        if self.stored != I16:
            return self.fptrunc(x, stored)
        bits = self.bitcast(x, words)
        odd = self.and_(self.lshr(bits, words(16)), words(1))
        rounded = self.lshr(self.add(self.add(bits, words(0x7FFF)), odd), words(16))
        is_nan = self.fcmp_unordered("uno", x, x)
        return self.trunc(self.select(is_nan, words(0x7FC0), rounded), stored)
