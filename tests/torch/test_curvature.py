import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader, TensorDataset

from ravine.torch.curvature import sharpness
from tests.torch.networks import data, everything, in_batches, mse, network, restless_network


def dense_top(model, x, y):
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}

    def loss(flat):
        parts = flat.split([p.numel() for p in trainable.values()])
        values = {n: part.view_as(p) for (n, p), part in zip(trainable.items(), parts, strict=True)}
        return mse(torch.func.functional_call(model, values, (x,)), y)

    flat = nn.utils.parameters_to_vector(trainable.values()).detach()
    with sdpa_kernel(SDPBackend.MATH):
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
    model = build()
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
    table = nn.Embedding(3, 1, sparse=True)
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


def test_names_an_operation_without_a_second_derivative():
    bag = nn.EmbeddingBag(3, 1)
    with pytest.raises(ValueError, match=r"no second derivative.*embedding_bag"):
        sharpness(bag, mse, [(torch.tensor([[0, 1]]), torch.zeros(1, 1))])
