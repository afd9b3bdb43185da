import pytest
import torch

from ravine.torch.tuning.methods import expected_lr, read_methods


def test_wider_and_trained_weights_are_expected_to_want_less():
    narrow, wide = torch.randn(64, 64), torch.randn(512, 512)
    trained = wide + torch.randn(512, 4) @ torch.randn(4, 512) / 2
    lrs = [expected_lr([weights], 500) for weights in (narrow, wide, trained)]
    assert lrs[0] > 2 * lrs[1] > 4 * lrs[2]


@pytest.mark.parametrize(
    ("name", "momentum", "expected"),
    [
        ("auto", None, ["muon", "adamw", "nesterov"]),
        ("auto", 0, ["muon", "adamw", "gd"]),
        ("AdamW", None, ["adamw"]),
        ("heavy_ball", 0.5, ["heavy-ball"]),
    ],
)
def test_names(name, momentum, expected):
    assert [method.name for method in read_methods(name, momentum)] == expected
