"""The device that the benchmarks run on, its clock, and whole runs' results kept on disk."""

import functools
import json
import time
from pathlib import Path

import torch

CACHE = Path(".benchmark_cache")
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"


def clock(on_cpu=time.perf_counter):
    """Seconds. With a GPU they are wall time, read once it has finished."""
    if not ON_GPU:
        return on_cpu()
    torch.cuda.synchronize()
    return time.perf_counter()


def remembered(function):
    """Delete CACHE to start afresh."""
    path = CACHE / f"{function.__name__}.jsonl"
    known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    @functools.wraps(function)
    def lookup(*arguments):
        key = json.dumps(arguments)
        if key not in known:
            known[key] = function(*arguments)
            CACHE.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(json.dumps([key, known[key]]) + "\n")
        return known[key]

    return lookup
