"""Runs a test on the CPU, and again on a GPU where there is one."""

import contextlib

import pytest
import torch

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
# With the models of `networks` on the device, and their batches on the CPU, as a loader gives them.
models_on_each_device = pytest.mark.usefixtures("device")
# With every new tensor on the device.
on_each_device = pytest.mark.usefixtures("default_device")
cpu_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)
current = "cpu"


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def device(request, monkeypatch):
    monkeypatch.setitem(globals(), "current", request.param)
    return request.param


@pytest.fixture
def default_device(device):
    with contextlib.nullcontext() if device == "cpu" else torch.device(device):
        yield


@contextlib.contextmanager
def never_waiting():
    """Raises where the host waits for the GPU."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
