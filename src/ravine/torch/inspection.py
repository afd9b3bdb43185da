"""Checks the kernel's tensors and finds their memory, in one compiled loop.

From Python, asking 1,200 tensors for these facts takes several times as long as updating small
ones. The loop asks through torch's stable C interface. Two facts are not on offer there, where a
Python tensor keeps its handle and where the handle keeps its dispatch keys, so those are looked
for in sample tensors first. Where they are not found, no tensor takes the kernel.
"""

import ctypes
import os
from array import array
from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from torch import Tensor

from ravine.torch import kernel
from ravine.torch.kernel import pointer

# A job is an array of int64: these fields, then the notes on each tensor in turn.
ITEM, DTYPE, DIM, SIZES, STRIDES, CAPACITY, OFFSET, DATA, KEYS_AT = range(9)
ITSELF, TENSORS, COUNT, ADDRESSES, RECORDING, ANSWER, VERDICT, CULPRIT, NOTES = range(9, 18)
_GETTERS = ("dtype", "dim", "sizes", "strides", "storage_size", "storage_offset", "data_ptr")
# A tensor's notes are these, then its sizes and strides. The first three are given from Python.
WIDTH, LENGTH, NDIM, CLASS, KEYS, TYPE, SHAPE = range(7)
SAME, MOVED, CHANGED, FREED = range(4)

# A Python object's header ends with its class, and a tensor's handle comes next.
_HANDLE_AT = object.__basicsize__
_KEYS_BEFORE = 256
# For prefetching alone, where a wrong guess costs only time. A backward pass leaves caches cold.
_STORAGE_AT, _SIZES_NEAR = 16, 80


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


@cache
def interface() -> tuple[int, ...] | None:
    """The first fields of every job, or None if this build of torch is not laid out as expected."""
    try:
        # Only Windows does not search the libraries that a module is linked to.
        library = ctypes.CDLL("torch_cpu.dll" if os.name == "nt" else torch._C.__file__)
        functions = [getattr(library, f"aoti_torch_get_{name}") for name in _GETTERS]
    except (OSError, AttributeError):
        return None
    plain = torch.ones(1, device="cpu")
    samples = (plain, torch._neg_view(plain))
    if any(_word(id(x) + _HANDLE_AT) != x._cdata for x in samples):
        return None
    for at in range(0, _KEYS_BEFORE, 8):
        if all(_word(x._cdata + at) == torch._C._dispatch_keys(x).raw_repr() for x in samples):
            functions.insert(ITEM, ctypes.pythonapi.PyList_GetItem)
            return (*(_word(ctypes.addressof(function)) for function in functions), at)
    return None


class Inspector:
    """Holds later tensors to the class, dispatch keys, type, shape and strides of its first ones.

    Those must be gapless CPU tensors. The keys cover the device, the layout and lazy signs.
    """

    def __init__(self, tensors: list[Tensor], addresses: int) -> None:
        self._job = job = array("q", interface() or ())
        job.extend([0] * (NOTES - len(job)))
        job[COUNT], job[ADDRESSES], job[RECORDING] = len(tensors), addresses, True
        for tensor in tensors:
            job.extend((tensor.itemsize, tensor.numel(), tensor.ndim))
            job.extend([0] * (SHAPE - CLASS + 2 * tensor.ndim))
        job[ITSELF] = job.buffer_info()[0]
        self.inspect(tensors)
        job[RECORDING] = False

    def inspect(self, tensors: list[Any]) -> tuple[int, int]:
        """Write each tensor's address. Returns the verdict and, if it is bad, whose it is."""
        job = self._job
        if len(tensors) != job[COUNT]:
            return CHANGED, 0
        job[TENSORS] = id(tensors)
        _compiled()(job[ITSELF])
        return job[VERDICT], job[CULPRIT]


def _call(typing: Any, function: Any, first: Any, second: Any) -> Any:
    """Call the C function at an address with two words."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        kind = ir.FunctionType(word, [word, word]).as_pointer()
        return builder.call(builder.inttoptr(values[0], kind), values[1:])

    return types.int64(types.int64, types.int64, types.int64), emit


def _prefetch(typing: Any, address: Any) -> Any:
    """Start loading an address into the cache. Any number is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(hint, [builder.inttoptr(values[0], byte), flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(types.int64), emit


call, prefetch = map(extending.intrinsic, (_call, _prefetch))


def _inspect(job: Any) -> None:
    """Numba's cache watches this file alone: touch it after changing `kernel.pointer`."""

    def word(at: Any) -> Any:
        return pointer(at, np.int64)[0]

    def ask(getter: int, handle: Any) -> Any:
        job[ANSWER] = 0  # An error leaves it so.
        call(job[getter], handle, job[ITSELF] + 8 * ANSWER)
        return job[ANSWER]

    def differs(note: Any, value: Any) -> Any:
        if job[RECORDING]:
            job[note] = value
        return job[note] != value

    addresses = pointer(job[ADDRESSES], np.int64)
    job[VERDICT] = CHANGED
    # First what makes the other questions safe to ask. A short loop also overlaps its cache misses.
    notes = NOTES
    for i in range(job[COUNT]):
        handle = call(job[ITEM], job[TENSORS], i) + _HANDLE_AT
        if differs(notes + CLASS, word(handle - 8)):
            return
        fields = word(handle)
        if differs(notes + KEYS, word(fields + job[KEYS_AT])):
            return
        prefetch(fields + _SIZES_NEAR)
        prefetch(word(fields + _STORAGE_AT) + 16)
        prefetch(word(fields + _STORAGE_AT) + 64)
        notes += SHAPE + 2 * job[notes + NDIM]

    notes, verdict = NOTES, SAME
    for i in range(job[COUNT]):
        handle = call(job[ITEM], job[TENSORS], i) + _HANDLE_AT
        ndim, length = job[notes + NDIM], job[notes + LENGTH]
        if differs(notes + TYPE, ask(DTYPE, handle)) or ask(DIM, handle) != ndim:
            return
        sizes, strides = ask(SIZES, handle), ask(STRIDES, handle)
        for d in range(ndim):
            if differs(notes + SHAPE + 2 * d, word(sizes + 8 * d)):
                return
            if differs(notes + SHAPE + 2 * d + 1, word(strides + 8 * d)):
                return
        fits = (ask(OFFSET, handle) + length) * job[notes + WIDTH] <= ask(CAPACITY, handle)
        data = ask(DATA, handle) if fits else 0
        prefetch(data)
        prefetch(data + 64)
        if length and not data:
            verdict, job[CULPRIT] = FREED, i
        elif addresses[i] != data:
            verdict, addresses[i] = max(verdict, MOVED), data
        notes += SHAPE + 2 * ndim
    job[VERDICT] = verdict


@cache
def _compiled() -> Any:
    # Called with Python's lock held, so that no other thread changes a tensor meanwhile.
    function = kernel.c_function(_inspect)
    caller: Any = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(function.address)
    caller.owner = function
    return caller
