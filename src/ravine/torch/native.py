"""The path for dense CPU tensors: checks their memory, then hands it to the kernel."""

import struct
from array import array
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ravine.torch import inspection, kernel, threads
from ravine.torch.settings import Coefficients
from ravine.torch.state import Tensors, same_layout
from ravine.torch.statistics import Sums

# Values that a thread takes at a time. Sums are kept by piece, so threads cannot change them.
PIECE = 1 << 16
# Below this many values, waking threads costs more than it saves.
THREADED_FROM = 1 << 15

# A subclass may give its operations any meaning.
PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_NAMES = {
    torch.float32: "float32",
    torch.float64: "float64",
    torch.bfloat16: "bfloat16",
    torch.float16: "float16",
    torch.complex64: "float32",
    torch.complex128: "float64",
}
_COEFFICIENTS = struct.Struct(f"{len(Coefficients._fields)}d")


def accepts(param: Tensor, others: Sequence[Tensor]) -> bool:
    """Whether all are gapless blocks of CPU memory in one order. The gradient comes first."""
    return (
        inspection.interface() is not None
        and kernel.supports(_NAMES.get(param.dtype, ""))
        and others[0].dtype == param.dtype
        and _is_plain(param)
        and (param.is_contiguous() or _is_gapless(param))
        and all(_is_plain(other) and same_layout(param, other) for other in others)
    )


def _is_plain(tensor: Tensor) -> bool:
    """Whether the tensor's values are just what its memory holds."""
    return (
        type(tensor) in PLAIN_TYPES
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and not (tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor())
        and not torch._is_functional_tensor(tensor)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def _is_gapless(tensor: Tensor) -> bool:
    return tensor.permute(sorted(range(tensor.ndim), key=tensor.stride)[::-1]).is_contiguous()


class FreedError(Exception):
    """A tensor's storage no longer holds all of its values. The argument is its row."""


class Pass:
    """The kernel's work for tensors of given sizes and one type, all of which it accepts."""

    def __init__(self, tensors: Tensors) -> None:
        dtype = tensors.params[0].dtype
        self._dtype = _NAMES[dtype]
        sizes = [param.numel() * (2 if dtype.is_complex else 1) for param in tensors.params]
        self._threaded = sum(sizes) >= THREADED_FROM
        self._pieces = array("q")
        for row, size in enumerate(sizes):
            for start in range(0, size, PIECE):
                self._pieces.extend((row, start, min(PIECE, size - start)))
        self._sums = np.zeros((3, len(self._pieces) // 3))
        flat = tensors.flat()
        self._lengths = np.array([tensor.nbytes for tensor in flat])
        self._coefficients = array("d", [0] * len(Coefficients._fields))
        self._overlapping: bool | None = None
        self._job = job = array("q", [0] * (kernel.HEADER + len(flat)))
        self._job_address = job.buffer_info()[0]
        self._addresses = np.frombuffer(job, np.int64)[kernel.HEADER :]
        self._inspector = inspection.Inspector(flat, self._addresses.ctypes.data)
        job[kernel.PIECE_COUNT] = self._sums.shape[1]
        job[kernel.TENSOR_COUNT] = len(sizes)
        job[kernel.PIECES] = self._pieces.buffer_info()[0]
        job[kernel.COEFFICIENTS] = self._coefficients.buffer_info()[0]
        job[kernel.SUMS] = self._sums.ctypes.data

    def locate(self, tensors: Tensors) -> bool:
        """Note where the tensors are now. False if any is not described as the first ones were."""
        verdict, culprit = self._inspector.inspect(tensors.flat())
        if verdict != inspection.SAME:
            self._overlapping = None
        if verdict == inspection.FREED:
            raise FreedError(culprit % len(tensors.params))
        return verdict != inspection.CHANGED

    def update(self, tensors: Tensors, coefficients: Coefficients, measure: bool) -> Sums | None:
        """Step the tensors that were last located."""
        work = kernel.compiled(self._dtype, bool(tensors.buffers), measure)
        _COEFFICIENTS.pack_into(self._coefficients, 0, *coefficients)
        self._job[kernel.NEXT_PIECE] = 0
        count = torch.get_num_threads() if self._threaded else 1
        # Parameters that share memory are updated one after the other, as torch does.
        if count > 1 and self._overlaps():
            count = 1
        # Autograd cannot see these writes, and must still refuse a graph built before them.
        torch.autograd.graph.increment_version(tensors.params + tensors.buffers)
        threads.run(work, self._job_address, count)
        return Sums(*self._sums.sum(axis=1).tolist()) if measure else None

    def _overlaps(self) -> bool:
        if self._overlapping is None:
            starts, ends = np.sort(self._addresses), np.sort(self._addresses + self._lengths)
            self._overlapping = bool((starts[1:] < ends[:-1]).any())
        return self._overlapping
