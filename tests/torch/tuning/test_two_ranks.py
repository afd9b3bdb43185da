import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ravine.torch.curvature import sharpness
from ravine.torch.tuning import tune
from tests.torch.networks import data, in_batches, mse, network, train
from tests.torch.processes import needs_ranks, on_two_ranks

BATCHES = in_batches(*(tensor.double() for tensor in data()))
STEPS = 30


def measure(model, batches):
    top = sharpness(model, mse, batches)
    plan = tune(model, mse, batches, STEPS, progress=False)
    train(model, *plan.build(model.parameters()), batches, STEPS)
    torch.testing.assert_close(model.state_dict(), plan.weights)
    return {"top": top, "settings": [plan.lr, plan.momentum], "loss": plan.loss}


def with_half_of_each_batch(_):
    rank = dist.get_rank()
    halves = [(x[rank::2], y[rank::2]) for x, y in BATCHES]
    return measure(DistributedDataParallel(network().double()), halves)


@needs_ranks
def test_two_ranks_with_half_of_each_batch_reach_the_plan_of_one_process(tmp_path):
    first, second = on_two_ranks(with_half_of_each_batch, tmp_path)
    assert first == second
    torch.testing.assert_close(first, measure(network().double(), BATCHES), rtol=1e-6, atol=0)
