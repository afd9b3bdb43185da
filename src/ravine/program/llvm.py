"""Write a function in LLVM's assembly language, with explicit vectors, and compile it.

The text needs no optimiser, so compiling takes milliseconds and nothing is kept on disk. There is
no fastmath and no fused multiply-add in a program, so it gives the bits that floats give.
"""

import ctypes
import math
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from importlib.util import find_spec
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ravine.checks import Number
from ravine.program.symbols import condition_count

AVAILABLE = find_spec("llvmlite") is not None

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"greater": "ogt", "greater_equal": "oge", "equal": "oeq"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor"}
_CACHE_LINE = 8
"""In numbers."""
_compiling = threading.Lock()


class Register(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def is_vector(self) -> bool:
        return self.type.startswith("<")


_SCRATCH = Register("ptr", "%scratch")
Index = Register | int
Registers = Sequence[Register]


def _name(index: Index) -> str:
    return index.name if isinstance(index, Register) else str(index)


@cache
def _processor() -> tuple[str, str]:
    """Its name, and its features with commas between them."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def native_lanes() -> int:
    """How many floats one of this processor's vectors holds."""
    _, listed = _processor()
    features = listed.split(",")
    if "+avx512f" in features:
        return 8
    return 4 if "+avx" in features else 2


class Function:
    """A function being written. Its arguments are pointers to arrays, and then integers."""

    def __init__(self, pointers: int, integers: int, lanes: int) -> None:
        self.lanes = lanes
        self.vector = f"<{lanes} x double>"
        self.mask = f"<{lanes} x i1>"
        kinds = ["ptr"] * pointers + ["i64"] * integers
        self.arguments = [Register(kind, f"%a{k}") for k, kind in enumerate(kinds)]
        self._numbers = count()
        self._block = "entry"
        self._lines = ["entry:"]
        self._declarations: set[str] = set()
        self._scratch_size = 0
        self._buffers = [self.emit("ptr", f"alloca {self.vector}") for _ in range(2)]

    def emit(self, kind: str, text: str) -> Register:
        result = Register(kind, f"%r{next(self._numbers)}")
        self._lines.append(text if kind == "void" else f"{result.name} = {text}")
        return result

    def call(self, kind: str, name: str, *args: Register, flags: str = "") -> Register:
        self._declarations.add(f"declare {kind} @{name}({', '.join(arg.type for arg in args)})")
        return self.emit(kind, f"call {flags} {kind} @{name}({', '.join(map(str, args))})")

    def integer(self, op: str, a: Index, b: Index) -> Register:
        kind = "i1" if op.startswith("icmp") else "i64"
        return self.emit(kind, f"{op} i64 {_name(a)}, {_name(b)}")

    def smaller(self, a: Index, b: Index) -> Register:
        """Of two integers."""
        return self.call("i64", "llvm.smin.i64", *(Register("i64", _name(one)) for one in (a, b)))

    def scratch(self, count: int) -> Register:
        """Room for so many numbers during a call. Ask for it outside any loop."""
        address = self.address(_SCRATCH, self._scratch_size)
        self._scratch_size += _CACHE_LINE * math.ceil(count / _CACHE_LINE)
        return address

    def address(self, array: Register, index: Index) -> Register:
        return self.emit("ptr", f"getelementptr double, {array}, i64 {_name(index)}")

    def load(
        self, kind: str, array: Register, index: Index, mask: Register | None = None
    ) -> Register:
        """Lanes outside `mask` are not read, and hold 0."""
        at = self.address(array, index)
        if mask is None:
            return self.emit(kind, f"load {kind}, {at}, align 8")
        alignment, zeros = Register("i32", "8"), Register(kind, "zeroinitializer")
        return self.call(kind, f"llvm.masked.load.v{self.lanes}f64.p0", at, alignment, mask, zeros)

    def load_number(self, array: Register, index: Index) -> Register:
        return self.load("double", array, index)

    def load_vector(self, array: Register, index: Index) -> Register:
        return self.load(self.vector, array, index)

    def store(self, value: Register, array: Register, index: Index) -> None:
        self.emit("void", f"store {value}, {self.address(array, index)}, align 8")

    store_number = store

    def store_vector(self, value: Register, array: Register, index: Index) -> None:
        self.store(self.spread(value), array, index)

    def loop(
        self,
        span: tuple[Index, Index, int],
        body: Callable[..., Registers | None],
        carried: Registers = (),
    ) -> Registers:
        """`for i in range(*span): carried = body(i, *carried)`"""
        first, end, stride = span
        before = self._block
        head, inside, after = self._labels(3)
        self._start(head, f"br label %{head}")

        # A phi picks a variable's initial or next value. Its line is finished after the body.
        initial = [Register("i64", _name(first)), *carried]
        first_phi = len(self._lines)
        index, *current = (self.emit(value.type, "phi") for value in initial)
        more = self.integer("icmp slt", index, end)
        self._start(inside, f"br {more}, label %{inside}, label %{after}")

        results = body(index, *current) or ()
        following = [self.integer("add", index, stride), *results]
        for line, (old, new) in enumerate(zip(initial, following, strict=True), first_phi):
            sources = f"[{old.name}, %{before}], [{new.name}, %{self._block}]"
            self._lines[line] += f" {old.type} {sources}"
        self._start(after, f"br label %{head}")
        return current

    def _labels(self, how_many: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(how_many)]

    def _start(self, label: str, branch: str) -> None:
        """End the present block with `branch`, and begin the block `label`."""
        self._lines += [branch, f"{label}:"]
        self._block = label

    def constant(self, value: Number) -> Register:
        return Register("double", "0x" + struct.pack(">d", float(value)).hex())

    def spread(self, value: Register) -> Register:
        """The same value in every lane."""
        if value.is_vector:
            return value
        kind = f"<{self.lanes} x {value.type}>"
        if not value.name.startswith("%"):
            return Register(kind, f"splat ({value})")
        one = self.emit(kind, f"insertelement {kind} poison, {value}, i64 0")
        zeros = f"<{self.lanes} x i32> zeroinitializer"
        return self.emit(kind, f"shufflevector {one}, {kind} poison, {zeros}")

    def number(self, value: Register) -> Register:
        """A truth value as 0 or 1. A number stays as it is."""
        kind = value.type.replace("i1", "double")
        return value if kind == value.type else self.emit(kind, f"uitofp {value} to {kind}")

    def _truth(self, value: Register) -> Register:
        kind = value.type.replace("double", "i1")
        if kind == value.type:
            return value
        return self.emit(kind, f"fcmp une {value}, zeroinitializer")

    def operate(self, op: str, *operands: Register) -> Register:
        """One operation of an expanded program. What all lanes share is worked out once."""
        conditions = condition_count(op)
        args = [self._truth(operand) for operand in operands[:conditions]]
        args += [self.number(operand) for operand in operands[conditions:]]
        if any(arg.is_vector for arg in args):
            args = [self.spread(arg) for arg in args]
            kind, flag, suffix = self.vector, self.mask, f"v{self.lanes}f64"
        else:
            kind, flag, suffix = "double", "i1", "f64"

        a, *others = args
        if op in _ARITHMETIC:
            return self.emit(kind, f"{_ARITHMETIC[op]} {a}, {others[0].name}")
        if op in _COMPARISONS:
            return self.emit(flag, f"fcmp {_COMPARISONS[op]} {a}, {others[0].name}")
        if op in _INTRINSICS:
            return self.call(kind, f"llvm.{_INTRINSICS[op]}.{suffix}", a)
        match op:
            case "negate":
                return self.emit(kind, f"fneg {a}")
            case "logical_and":
                return self.emit(flag, f"and {a}, {others[0].name}")
            case "where":
                return self.emit(kind, f"select {a}, {others[0]}, {others[1]}")
            case "power_of_two":
                return self._power_of_two(a)
            case "exponent":
                return self._exponent(a)
        *arguments, usual = others
        name = op.removesuffix("_where")
        return self._library_where("pow" if name == "power" else name, a, arguments, usual)

    def _power_of_two(self, k: Register) -> Register:
        """Adding 2⁵² leaves k + 1023 in the lowest bits, which then move to the exponent's."""
        biased = self._bits(self.operate("add", k, self.constant(2**52 + 1023)))
        return self._bits(self._on_bits("shl", biased, 52))

    def _exponent(self, a: Register) -> Register:
        """The reverse: the exponent's bits become the lowest bits of 2⁵²."""
        field = self._on_bits("lshr", self._bits(a), 52)
        biased = self._on_bits("or", field, (1023 + 52) << 52)
        return self.operate("subtract", self._bits(biased), self.constant(2**52 + 1023))

    def _bits(self, value: Register) -> Register:
        """A float's bits as an integer, or back."""
        old, new = ("double", "i64") if "double" in value.type else ("i64", "double")
        kind = value.type.replace(old, new)
        return self.emit(kind, f"bitcast {value} to {kind}")

    def _on_bits(self, op: str, value: Register, number: int) -> Register:
        operand = f"splat (i64 {number})" if value.is_vector else number
        return self.emit(value.type, f"{op} {value}, {operand}")

    def _library(self, name: str, *args: Register) -> Register:
        """Call a function of the C library, on a vector one lane at a time."""
        if not args[0].is_vector:
            return self.call("double", name, *args)
        buffers = self._buffers[: len(args)]
        for arg, buffer in zip(args, buffers, strict=True):
            self.store(arg, buffer, 0)

        def one_lane(lane: Register) -> None:
            scalars = (self.load("double", buffer, lane) for buffer in buffers)
            self.store(self._library(name, *scalars), buffers[0], lane)

        self.loop((0, self.lanes, 1), one_lane)
        return self.load(self.vector, buffers[0], 0)

    def _library_where(
        self, name: str, condition: Register, args: Registers, usual: Register
    ) -> Register:
        def call_library() -> Registers:
            return [self.operate("where", condition, self._library(name, *args), usual)]

        (result,) = self._if_any(condition, call_library, otherwise=[usual])
        return result

    def only_if(
        self, tests: list[tuple[Register, bool]], write: Callable[[], Registers]
    ) -> list[Register]:
        """The body runs for all lanes, if any lane passes the tests."""
        passes = [
            self._truth(value) if must_hold else self._falsity(value) for value, must_hold in tests
        ]
        passes_all = reduce(partial(self.operate, "logical_and"), passes)
        return self._if_any(passes_all, write)

    def _falsity(self, value: Register) -> Register:
        truth = self._truth(value)
        return self.emit(truth.type, f"icmp eq {truth}, zeroinitializer")

    def _if_any(
        self,
        condition: Register,
        write: Callable[[], Registers],
        otherwise: Registers = (),
    ) -> list[Register]:
        """The body's results if the condition holds in any lane, or else `otherwise`, or zeros."""
        if condition.is_vector:
            condition = self.call("i1", f"llvm.vector.reduce.or.v{self.lanes}i1", condition)
        before = self._block
        inside, after = self._labels(2)
        self._start(inside, f"br {condition}, label %{inside}, label %{after}")
        results = write()
        end_of_body = self._block
        self._start(after, f"br label %{after}")
        if_skipped = [value.name for value in otherwise] or ["zeroinitializer"] * len(results)
        return [
            self.emit(new.type, f"phi {new.type} [{old}, %{before}], [{new.name}, %{end_of_body}]")
            for old, new in zip(if_skipped, results, strict=True)
        ]

    def compile(self) -> Callable[..., None]:
        """It takes contiguous arrays, and lets go of the interpreter's lock while it runs."""
        arguments = [_SCRATCH, *self.arguments]
        head = f"define void @run({', '.join(map(str, arguments))}) nounwind {{"
        text = "\n".join([*self._declarations, head, *self._lines, "ret void", "}"])
        address, owner = machine_code(text, "run")
        kinds = (ctypes.c_void_p if a.type == "ptr" else ctypes.c_int64 for a in arguments)
        scratch_size = self._scratch_size
        function = ctypes.CFUNCTYPE(None, *kinds)(address)

        # The default argument keeps the machine code alive for as long as `run`.
        def run(*args: Any, _owner: object = owner) -> None:
            scratch = np.empty(scratch_size + _CACHE_LINE)
            aligned = (scratch.ctypes.data + 63) // 64 * 64
            function(aligned, *[a.ctypes.data if isinstance(a, np.ndarray) else a for a in args])

        return run


class _Owner:
    """Keeps machine code in memory."""


def machine_code(text: str, name: str) -> tuple[int, object]:
    """The address of a function, which is valid for as long as the second result is kept."""
    from llvmlite import binding

    with _compiling:
        cpu, features = _processor()
        target = binding.Target.from_default_triple()
        machine = target.create_target_machine(cpu, features, opt=1, jit=True)
        # A context of its own, so that all its memory goes when the function does.
        context, owner = binding.create_context(), _Owner()
        engine = binding.create_mcjit_compiler(binding.parse_assembly(text, context), machine)
        # The collector of cycles would free the two in any order, and the wrong one crashes.
        weakref.finalize(owner, lambda: (engine.close(), context.close())).atexit = False
        return engine.get_function_address(name), owner
