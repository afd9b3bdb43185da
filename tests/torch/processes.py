"""Runs a function on two ranks, with gloo on loopback."""

import multiprocessing
import os
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

needs_ranks = pytest.mark.skipif(
    not dist.is_available() or sys.platform == "win32", reason="needs torch.distributed and fork"
)
_PRELOADED = [
    "pytest",
    "ravine.torch",
    "torch._dynamo",
    "torch.distributed.checkpoint.state_dict",
    "torch.distributed.fsdp",
    "torch.distributed.optim",
]


def on_two_ranks(function, folder):
    """What `function(folder)` returns on each. They fork from a process that imports torch once."""
    multiprocessing.set_forkserver_preload(_PRELOADED)
    torch.multiprocessing.start_processes(_rank, (function, folder), 2, start_method="forkserver")
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


def _rank(rank, function, folder):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", store, timedelta(minutes=2), world_size=2, rank=rank)
    torch.save(function(folder), folder / f"rank{rank}.pt")
    dist.destroy_process_group()
