"""The code that the lab offers to copy, run."""

import numpy as np
import pytest
import torch

from ravine.rules import RULES


@pytest.fixture(autouse=True)
def default_dtype_restored():
    before = torch.get_default_dtype()
    yield
    torch.set_default_dtype(before)


def executed(code):
    names = {}
    exec(code, names)
    return names


@pytest.mark.parametrize(
    "settings",
    [
        {"lesson": "lookahead"},
        {"lesson": "lookahead", "momentum": 0},
        {"lesson": "limit-cycle"},
        {"objective": "beale", "methods": list(RULES), "noise": 0.3, "seed": 7},
        {"objective": "(-x)^2 - (y - x)/(2 + a) - -y^2/(3*a) + 2^-x + (x^2)^a", "start": [1, 2]},
        {"objective": "|x| + max(y, 0.3, x) + sin(a)*softplus(x) + sigmoid(y) + ln(1 + e^(x*y))"},
        {"objective": "lambda*theta^2 + sqrt(1 + x_1^2) + cos(π*theta)/9"},
    ],
)
def test_pytorch_and_ravine_code_reproduce_the_path(ask, settings):
    snippets = ask("code", steps=40, **settings)
    for run in ask("runs", steps=40, **settings):
        code, path = snippets[run["method"]], np.transpose(run["positions"])
        np.testing.assert_array_equal(executed(code["Ravine"])["run"].positions, path)
        in_torch = torch.stack(executed(code["PyTorch"])["path"])
        np.testing.assert_allclose(in_torch, path, rtol=1e-7, atol=1e-10)


def test_optax_and_keras_code_state_the_setting(ask):
    code = ask("code", lesson="lookahead")["nesterov"]
    assert "optax.sgd(0.25, momentum=0.5, nesterov=True)" in code["optax"]
    assert "keras.optimizers.SGD(0.25, momentum=0.5, nesterov=True)" in code["Keras"]
    for snippet in code.values():
        compile(snippet, "snippet", "exec")


def test_the_code_for_a_table_fits_that_table(ask):
    code = ask("code", lesson="rare-features", steps=50)["adagrad"]["Ravine"]
    assert executed(code)["fit"].coefficients["area"] == pytest.approx(1500, rel=0.2)
