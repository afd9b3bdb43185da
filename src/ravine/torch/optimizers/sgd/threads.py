"""Runs a compiled function on PyTorch's own threads.

Those threads spin for a while after every operation, so a second pool would fight them for the
cores.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch


def _find_openmp() -> Any:
    """Looked up through torch's library, so it is the OpenMP runtime that torch itself uses."""
    for library in (Path(torch.__file__).parent / "lib").glob("libtorch_cpu.*"):
        if parallel := getattr(ctypes.CDLL(str(library)), "GOMP_parallel", None):
            parallel.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
            parallel.restype = None
            return parallel
    return None


_openmp_parallel = _find_openmp()
_pool_owner = os.getpid()


def run(worker: Any, argument: int, threads: int) -> None:
    """Call a C function with one pointer on each thread, and wait for them all."""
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
