"""Two processes on loopback, with gloo."""

import os
import socket
import subprocess
import sys

import pytest
import torch

from tests.torch.optimizers import two_ranks


def torchrun(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", two_ranks.__file__, folder]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run(
        command, env={**os.environ, "GLOO_SOCKET_IFNAME": loopback}, check=True, timeout=240
    )
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_ddp_and_fsdp2_match_one_process_and_resume_exactly(tmp_path):
    """One test, since starting the processes is most of its time."""
    first, second = torchrun(tmp_path)
    alone = two_ranks.train(*two_ranks.build(), range(two_ranks.STEPS))
    assert any(restarted for *_, restarted in alone["statistics"][two_ranks.SAVED_AT :])

    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for name in ("ddp", "fsdp"):
        torch.testing.assert_close(first[name], alone, rtol=1e-9, atol=1e-12)
    for name in ("fsdp", "fsdp-16"):
        resumed = first[f"{name} resumed"]
        assert resumed["statistics"] == first[name]["statistics"][two_ranks.SAVED_AT :]
        torch.testing.assert_close(resumed["params"], first[name]["params"], rtol=0, atol=0)
