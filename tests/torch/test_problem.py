import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from ravine.torch.curvature import sharpness
from ravine.torch.problem import Problem
from ravine.torch.tuning import tune
from tests.torch.networks import data, mse, network

X, Y = data(8)


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = network()

    def forward(self, features, shift=0, labels=None):
        output = self.layers(features + shift)
        return output if labels is None else SimpleNamespace(loss=mse(output, labels))


@pytest.mark.parametrize(
    ("build", "loss_fn", "batch"),
    [
        (network, nn.MSELoss(), [X, Y]),
        (Named, mse, (X - 1, 1, Y)),
        (network, mse, {"image": X, "label": Y}),
        (Named, mse, {"features": X, "id": ["a"] * 8, "target": Y}),
        (Named, None, {"features": X, "labels": Y}),
        (Named, lambda output, _: output.loss, {"features": X, "labels": Y}),
        (Named, lambda output, batch: mse(output, batch["price"]), {"features": X, "price": Y}),
        (network, lambda model, batch: mse(model(batch["a"]), batch["b"]), {"a": X, "b": Y}),
        (network, lambda output, _: mse(output, Y), X),
    ],
)
def test_every_form_of_batch_gives_the_same_loss(build, loss_fn, batch):
    assert Problem(build(), loss_fn).loss(batch).item() == pytest.approx(
        mse(network()(X), Y).item()
    )


def test_batches_move_to_the_models_device():
    loss = Problem(network().to("meta"), mse).loss({"input": X, "y": Y})
    assert loss.device.type == "meta"


@pytest.mark.parametrize("function", [sharpness, lambda *given: tune(*given, 20, progress=False)])
@pytest.mark.parametrize(
    ("model", "loss_fn", "batches", "message"),
    [
        (network(), mse, [], "no batches"),
        (network(), mse, iter([(X, Y)]), "one-shot iterator"),
        (network(), mse, (X, Y), "single batch"),
        (network(), mse, TensorDataset(X, Y), "data set"),
        (network(), mse, 3, "list or a DataLoader"),
        (network(), nn.MSELoss(reduction="none"), [(X, Y)], r"scalar, but has shape \(8, 1\)"),
        (network(), lambda a, b: mse(a, b).item(), [(X, Y)], "scalar tensor, not float"),
        (network(), lambda a, b: mse(a, b).detach(), [(X, Y)], "nothing to train"),
        (network(), mse, [(X, Y * math.nan)], "(?i)loss is nan"),
        (network(), mse, [{"a": X, "b": Y}], "Cannot tell which"),
        (network().requires_grad_(False), mse, [(X, Y)], "nothing to train"),
        (nn.LazyLinear(1), mse, [(X, Y)], "lazy layers"),
        (torch.sin, mse, [(X, Y)], "must be a torch.nn.Module"),
    ],
)
def test_bad_input_is_named(function, model, loss_fn, batches, message):
    with pytest.raises(ValueError, match=message):
        function(model, loss_fn, batches)
