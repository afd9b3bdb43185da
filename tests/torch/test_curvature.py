import functools

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import layer_norm
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from ravine.torch import sharpness, tune
from tests.torch.devices import models_on_each_device
from tests.torch.networks import (
    data,
    everything,
    in_batches,
    mse,
    network,
    placed,
    restless_network,
)

pytestmark = models_on_each_device


def dense_top(model, x, y):
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}

    def loss(flat):
        parts = flat.split([p.numel() for p in trainable.values()])
        values = {n: part.view_as(p) for (n, p), part in zip(trainable.items(), parts, strict=True)}
        return mse(torch.func.functional_call(model, values, (placed(x),)), placed(y))

    flat = nn.utils.parameters_to_vector(trainable.values()).detach()
    with sdpa_kernel(SDPBackend.MATH), torch.backends.cudnn.flags(enabled=False):
        return torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, flat))[-1].item()


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(2, 6)

    def forward(self, x):
        q, k, v = self.qkv(x.view(-1, 1, 2, 2)).chunk(3, -1)
        return nn.functional.scaled_dot_product_attention(q, k, v).sum((2, 3))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 2, batch_first=True)

    def forward(self, x):
        return self.lstm(x.view(-1, 2, 2))[0][:, -1, :1]


def frozen_and_unused():
    model = network()
    model[0].weight.requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(3))
    return model


@pytest.mark.parametrize(
    "build",
    [
        network,
        lambda: network(nn.ReLU()),
        lambda: network(nn.BatchNorm1d(12)),
        lambda: network(nn.BatchNorm1d(12)).eval(),
        frozen_and_unused,
        Attention,
        Recurrent,
    ],
)
def test_matches_the_dense_hessian(build):
    model = placed(build())
    assert sharpness(model, mse, [data()]) == pytest.approx(dense_top(model, *data()), rel=2e-3)


def test_is_the_largest_eigenvalue_even_when_a_negative_one_is_larger_in_size():
    def saddle(model, batch):
        return (torch.tensor([-50.0, 1, 3]) * model.weight**2).sum() / 2

    assert sharpness(nn.Linear(3, 1), saddle, [None]) == pytest.approx(3, rel=1e-3)


def test_batches_count_by_their_size_however_they_are_shuffled():
    loader = DataLoader(TensorDataset(*data()), batch_size=90, shuffle=True)
    expected = dense_top(network(), *data())
    assert sharpness(network(), mse, loader) == pytest.approx(expected, rel=2e-3)


def test_dropout_is_off():
    expected = dense_top(network(), *data())
    assert sharpness(network(nn.Dropout(0.5)), mse, [data()]) == pytest.approx(expected, rel=2e-3)


def test_sparse_embeddings():
    table = placed(nn.Embedding(3, 1, sparse=True))
    batch = torch.tensor([0, 0, 0, 1]), torch.zeros(4, 1)
    assert sharpness(table, mse, [batch]) == pytest.approx(2 * 3 / 4, rel=1e-3)
    assert table.sparse


def test_is_repeatable_and_leaves_no_trace():
    model = restless_network()
    before = everything(model)
    first = sharpness(model, mse, in_batches(*data(32)))
    assert everything(model) == before
    torch.manual_seed(5)
    with torch.no_grad():
        assert sharpness(model, mse, in_batches(*data(32))) == first


def test_a_loss_without_curvature_has_none():
    assert sharpness(nn.Linear(4, 1), lambda output, _: output.mean(), [data()]) == 0


def test_says_when_it_stopped_early():
    with pytest.warns(UserWarning, match="had not settled"):
        sharpness(network(), mse, [data()], max_iterations=2)


def test_an_operation_without_a_second_derivative():
    # The loss is ((a + b) / 2)², whose Hessian has the eigenvalues 1 and 0.
    batch = torch.tensor([[0, 1]]), torch.zeros(1, 1)
    assert sharpness(placed(nn.EmbeddingBag(3, 1)), mse, [batch]) == pytest.approx(1, rel=1e-3)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.slope = 3 * x**2  # a constant to autograd, so the second derivative is lost
        return x**3

    @staticmethod
    def backward(context, gradient):
        return context.slope * gradient


class CubeOnce(Cube):
    backward = staticmethod(torch.autograd.function.once_differentiable(Cube.backward))


class Through(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.bias = function, nn.Parameter(torch.linspace(-1, 1, 12))

    def forward(self, h):
        return self.function(h, self.bias)


@pytest.mark.parametrize("before", [nn.Identity, nn.ReLU])
@pytest.mark.parametrize(
    ("flawed", "sound"),
    [
        (lambda h, b: Cube.apply(h + b), lambda h, b: (h + b) ** 3),
        (lambda h, b: CubeOnce.apply(h.float() + b), lambda h, b: (h + b) ** 3),
        (lambda h, b: checkpoint(torch.mul, h, b, use_reentrant=True), torch.mul),
        (lambda h, b: layer_norm(h, (12,), bias=b), lambda h, b: layer_norm(h, (12,)) + b),
    ],
    ids=["wrong", "once differentiable", "reentrant", "bias-only layer_norm"],
)
def test_a_flawed_second_derivative_gives_the_right_sharpness_and_tunes(before, flawed, sound):
    expected = dense_top(network(before(), Through(sound)), *data())
    model = network(before(), Through(flawed))
    assert sharpness(model, mse, in_batches(*data(), 64)) == pytest.approx(expected, rel=2e-3)
    assert tune(model, mse, [data()], 60, method="nesterov", progress=False).lr


def test_weight_norm():
    class ByHand(nn.Linear):
        def forward(self, x):
            return x @ (self.size * nn.functional.normalize(self.weight)).T + self.bias

    fused, plain = network(), network()
    nn.utils.parametrizations.weight_norm(fused[0])
    plain[0].__class__, plain[0].size = ByHand, fused[0].parametrizations.weight.original0
    x, y = data()
    expected = dense_top(plain, x, 10 * y)
    assert sharpness(fused, mse, [(x, 10 * y)]) == pytest.approx(expected, rel=2e-3)


def test_a_gradient_that_is_of_no_loss_is_refused():
    def bootstrapped(model, batch):
        return mse(model(batch[0]), batch[1] + model(batch[0].roll(1, 0)).detach())

    with pytest.raises(ValueError, match="detach a term"):
        sharpness(network(), bootstrapped, [data()])


@pytest.mark.parametrize("scale", [0, 1, 1e4, 1e8, 1e16])
def test_zero_weights_far_from_the_targets(scale):
    (x, y), line = data(), placed(nn.Linear(4, 1, bias=False))
    nn.init.zeros_(line.weight)
    expected = torch.linalg.eigvalsh(2 * x.T @ x / len(x))[-1].item()
    assert sharpness(line, mse, [(x, scale * y)]) == pytest.approx(expected, rel=2e-3)


def test_kinks_and_ties_raise_no_false_alarm():
    model = nn.Sequential(
        nn.Conv2d(1, 6, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(150, 1)
    )
    nn.init.zeros_(placed(model)[0].bias)
    x, y = torch.rand(64, 1, 12, 12).round() * (torch.arange(12) > 6), torch.randn(64, 1)
    assert sharpness(model, mse, [(x, y)]) == pytest.approx(dense_top(model, x, y), rel=2e-3)


def test_a_model_that_cannot_run_in_float64():
    def only_single(h, bias):
        if h.element_size() == 8:
            raise TypeError("no float64 here")
        return h + bias

    model = network(Through(only_single))
    assert sharpness(model, mse, [data()]) == pytest.approx(dense_top(model, *data()), rel=2e-3)
    with pytest.raises(ValueError, match="second derivative disagrees"):
        sharpness(network(Through(lambda h, b: Cube.apply(only_single(h, b)))), mse, [data()])


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs torch 2.9")
def test_torchs_global_switches_are_borne_and_kept(request):
    inputs, targets = data()
    model, batches = (
        placed(Recurrent()),
        [(inputs, inputs.flatten(1)[:, :1].expand_as(targets).clone())],
    )
    expected = sharpness(model, mse, batches)
    conv = torch.backends.cudnn.conv
    request.addfinalizer(functools.partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = "ieee"
    with torch.device("meta"):
        assert sharpness(model, mse, batches) == expected
        assert tune(model, mse, batches, 20, progress=False).lr
    assert torch.backends.cudnn.enabled
    assert torch.backends.cudnn.conv.fp32_precision == "ieee"
