"""Two processes on loopback, with gloo."""

import torch

from tests.torch.optimizers import two_ranks
from tests.torch.processes import needs_ranks, on_two_ranks


@needs_ranks
def test_two_processes(tmp_path):
    """One test, since starting the processes is most of its time."""
    first, second = on_two_ranks(two_ranks.main, tmp_path)
    for results in (first, second):
        check_refusals(results.pop("hidden"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    check_training(first, muon=False)
    check_training(first, muon=True)
    torch.testing.assert_close(first["monitor"], two_ranks.monitored())


def check_training(results, muon):
    """DDP and FSDP2 match one process, and resume exactly."""
    alone = two_ranks.train(*two_ranks.build(muon=muon), range(two_ranks.STEPS))
    assert muon or any(restarted for *_, restarted in alone["statistics"][two_ranks.SAVED_AT :])
    prefix = "muon " * muon
    for name in ("ddp", "fsdp"):
        torch.testing.assert_close(results[prefix + name], alone, rtol=1e-9, atol=1e-12)
    for name in (f"{prefix}fsdp", f"{prefix}fsdp-16"):
        whole, resumed = results[name], results[f"{name} resumed"]
        assert resumed["statistics"] == whole["statistics"][two_ranks.SAVED_AT :]
        torch.testing.assert_close(resumed["params"], whole["params"], rtol=0, atol=0)


def check_refusals(wrappers):
    """Under ZeRO and FSDP1 a plain step runs, and what needs the whole model is refused."""
    for outcomes in wrappers:
        assert outcomes.pop("plain") == "ran"
        assert all("Use FSDP2" in message for message in outcomes.values()), outcomes
