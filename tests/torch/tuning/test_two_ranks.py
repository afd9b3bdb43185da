"""Under pytest this starts torchrun, which runs this same file on each rank."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ravine.torch.curvature import sharpness
from ravine.torch.tuning import tune
from tests.torch.networks import data, in_batches, mse, network, train

BATCHES = in_batches(*(tensor.double() for tensor in data()))
STEPS = 30


def measure(model, batches):
    top = sharpness(model, mse, batches)
    plan = tune(model, mse, batches, STEPS, progress=False)
    train(model, *plan.build(model.parameters()), batches, STEPS)
    torch.testing.assert_close(model.state_dict(), plan.weights)
    return {"top": top, "settings": [plan.lr, plan.momentum], "loss": plan.loss}


@pytest.mark.skipif(not dist.is_available(), reason="needs torch.distributed")
def test_two_ranks_with_half_of_each_batch_reach_the_plan_of_one_process(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", __file__, tmp_path]
    environment = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "PYTHONPATH": str(Path(__file__).parents[3]),
    }
    subprocess.run(command, env=os.environ | environment, check=True, timeout=240)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert first == second
    torch.testing.assert_close(first, measure(network().double(), BATCHES), rtol=1e-6, atol=0)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    halves = [(x[rank::2], y[rank::2]) for x, y in BATCHES]
    seen = measure(DistributedDataParallel(network().double()), halves)
    torch.save(seen, Path(sys.argv[1]) / f"{rank}.pt")
    dist.destroy_process_group()
