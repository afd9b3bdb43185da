import pytest
import torch

from tests.torch.devices import default_device, device  # noqa: F401
from tests.torch.stepping import path  # noqa: F401


@pytest.fixture(autouse=True)
def _seeded_and_on_one_thread():
    """Test processes share the cores, and OpenMP's waiting threads would spin on them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
