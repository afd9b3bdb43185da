"""Runs a compiled function on PyTorch's own threads.

Those threads spin for a while after every operation, so a second pool would fight them for the
cores. Numba's pools also abort the process after a fork or when two threads enter at once.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

# Found through torch's library, so it is the OpenMP runtime that torch itself uses.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
if _openmp_parallel is not None:
    _openmp_parallel.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    _openmp_parallel.restype = None
_pool_owner = os.getpid()


def run(function: Any, argument: int, threads: int) -> None:
    """Call a Numba `cfunc` with one pointer on each thread, and wait for them all."""
    worker = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function.address)
    if threads == 1:
        worker(argument)
    elif _openmp_parallel is not None and os.getpid() == _pool_owner:
        _openmp_parallel(worker, argument, threads, 0)
    else:
        # No OpenMP, or a forked child, which would wait for ever for its parent's pool.
        with ThreadPoolExecutor(threads - 1) as pool:
            for _ in range(threads - 1):
                pool.submit(worker, argument)
            worker(argument)
