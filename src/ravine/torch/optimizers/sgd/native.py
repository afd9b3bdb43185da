"""The path for dense CPU tensors: finds their memory, and hands it to the kernel."""

from array import array

import numpy as np
import torch
from torch import Tensor

from ravine.torch.optimizers.batches import Batch, overlap
from ravine.torch.optimizers.sgd import kernel, threads
from ravine.torch.optimizers.sgd.coefficients import Coefficients
from ravine.torch.optimizers.state import Tensors
from ravine.torch.optimizers.statistics import Sums

# Below this many values, and this many more for each tensor, threads cost more than they save.
_THREADED_FROM, _FOR_EACH_TENSOR = 1 << 15, 1 << 10

_NAMES = {
    torch.float32: "float32",
    torch.float64: "float64",
    torch.bfloat16: "bfloat16",
    torch.float16: "float16",
    torch.complex64: "float32",
    torch.complex128: "float64",
}


class Pass:
    """The kernel's work on one batch, whose tensors it holds meanwhile."""

    def __init__(self, tensors: Tensors, lengths: list[int], addresses: list[int]) -> None:
        self._tensors, self._lengths, self._addresses = tensors, lengths, addresses

    def update(self, coefficients: Coefficients, measure: bool) -> Sums | None:
        params, buffers = self._tensors.params, self._tensors.buffers
        dtype, sizes = params[0].dtype, self._lengths[: len(params)]
        values = sum(sizes) // dtype.itemsize * (2 if dtype.is_complex else 1)
        given = array("d", coefficients)
        sums = np.zeros((len(params) + values // kernel.PIECE, 3)) if measure else None
        header = [0, len(params), given.buffer_info()[0], 0 if sums is None else sums.ctypes.data]
        job = array("Q", header + sizes + self._addresses)
        large = values >= _THREADED_FROM + _FOR_EACH_TENSOR * len(params)
        count = torch.get_num_threads() if large else 1
        # Parameters that share memory are updated one after the other, as torch does.
        if count > 1 and overlap(self._addresses, self._lengths):
            count = 1
        # Autograd cannot see these writes, and must still refuse a graph built before them.
        torch.autograd.graph.increment_version(params + buffers)
        work = kernel.compiled(_NAMES[dtype], bool(buffers), measure)
        threads.run(work, job.buffer_info()[0], count)
        return None if sums is None else Sums(*sums.sum(axis=0).tolist())


def locate(batch: Batch) -> Pass | None:
    """The pass over a batch's memory as it is now, or None if the kernel cannot take it."""
    lengths, dtype = list(batch.lengths), _NAMES.get(batch.kind.dtype, "")
    if not lengths or not kernel.supports(dtype) or torch.is_grad_enabled():
        return None
    try:
        addresses = list(map(Tensor.data_ptr, batch.tensors.flat()))
    except RuntimeError:  # A tensor that is being traced.
        return None
    # Autograd's lazy zeros have a size but no memory.
    if not all(addresses) and any(n and not at for n, at in zip(lengths, addresses, strict=True)):
        return None
    return Pass(batch.tensors, lengths, addresses)
