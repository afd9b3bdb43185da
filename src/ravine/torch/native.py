"""The path for dense CPU tensors: checks their memory, then hands it to the kernel."""

from array import array
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ravine.torch import kernel, threads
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


def accepts(param: Tensor, others: Sequence[Tensor]) -> bool:
    """Whether all are gapless blocks of CPU memory in one order. The gradient comes first."""
    return (
        kernel.supports(_NAMES.get(param.dtype, ""))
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
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def _is_gapless(tensor: Tensor) -> bool:
    return tensor.permute(sorted(range(tensor.ndim), key=tensor.stride)[::-1]).is_contiguous()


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
        self._lengths = np.array([tensor.nbytes for tensor in chain(*tensors)])
        self._coefficients = np.zeros(len(Coefficients._fields))
        self._addresses: list[int] = []
        self._overlapping = False
        self._job = job = np.zeros(kernel.HEADER + len(self._lengths), np.int64)
        self._job_address = job.ctypes.data
        job[kernel.PIECE_COUNT] = self._sums.shape[1]
        job[kernel.TENSOR_COUNT] = len(sizes)
        job[kernel.PIECES] = self._pieces.buffer_info()[0]
        job[kernel.COEFFICIENTS] = self._coefficients.ctypes.data
        job[kernel.SUMS] = self._sums.ctypes.data

    def locate(self, tensors: Tensors) -> int | None:
        """Note where the tensors are now. Returns the row of one whose memory was freed."""
        addresses = list(map(Tensor.data_ptr, chain(*tensors)))
        if addresses != self._addresses:
            starts = np.fromiter(addresses, np.int64)
            if not starts.all() and (freed := (starts == 0) & (self._lengths > 0)).any():
                return int(freed.argmax()) % len(tensors.params)
            self._overlapping = self._threaded and _overlap(starts, self._lengths)
            self._job[kernel.HEADER :] = starts
            self._addresses = addresses
        return None

    def update(self, tensors: Tensors, coefficients: Coefficients, measure: bool) -> Sums | None:
        """Step the tensors that were last located."""
        work = kernel.compiled(self._dtype, bool(tensors.buffers), measure)
        self._coefficients[:] = coefficients
        self._job[kernel.NEXT_PIECE] = 0
        # Parameters that share memory are updated one after the other, as torch does.
        count = torch.get_num_threads() if self._threaded and not self._overlapping else 1
        # Autograd cannot see these writes, and must still refuse a graph built before them.
        torch.autograd.graph.increment_version(tensors.params + tensors.buffers)
        threads.run(work, self._job_address, count)
        return Sums(*self._sums.sum(axis=1).tolist()) if measure else None


def _overlap(starts: np.ndarray, lengths: np.ndarray) -> bool:
    return bool((np.sort(starts)[1:] < np.sort(starts + lengths)[:-1]).any())
