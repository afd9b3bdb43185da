"""Small models with data, each as the first three arguments of `objective`."""

import torch
from torch import nn

from tests.torch.networks import in_batches

cross_entropy = nn.functional.cross_entropy


def mlp():
    x = torch.randn(128, 6)
    model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
    return model, cross_entropy, in_batches(x, x[:, :3].argmax(1), 32)


def cnn():
    x = 3 + 2 * torch.randn(128, 2, 4, 4)
    model = nn.Sequential(
        nn.Conv2d(2, 6, 3, bias=False),
        nn.BatchNorm2d(6),
        nn.Tanh(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(24, 2),
    )
    return model, cross_entropy, in_batches(x, x.mean((2, 3)).argmax(1), 32)


class Transformer(nn.Module):
    """With tied embeddings, and frozen positions."""

    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(7, 8), nn.Linear(8, 7)
        self.head.weight = self.tokens.weight
        self.places = nn.Parameter(torch.randn(4, 8) / 10, requires_grad=False)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, 0.1, batch_first=True)

    def forward(self, tokens):
        return self.head(self.block(self.tokens(tokens) + self.places)).mT


def transformer():
    tokens = torch.randint(7, (32, 4))
    return Transformer(), cross_entropy, in_batches(tokens, (tokens + 1) % 7, 16)


def train(model, loss_fn, batches, optimizer, steps):
    """The loop that a user writes. It yields before the first update and after each."""
    yield
    while True:
        for inputs, targets in batches:
            optimizer.zero_grad()
            loss_fn(model(inputs), targets).backward()
            optimizer.step()
            yield
            if not (steps := steps - 1):
                return


def weights(model):
    return torch.cat([p.detach().flatten() for p in model.parameters() if p.requires_grad]).numpy()


@torch.no_grad()
def evaluated(model, loss_fn, batches):
    """The eval loop that a user writes."""
    model.eval()
    total = sum(len(y) * loss_fn(model(x), y).item() for x, y in batches)
    model.train()
    return total / sum(len(y) for _, y in batches)
