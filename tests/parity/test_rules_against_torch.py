import numpy as np
import pytest
import torch

import ravine


@pytest.fixture(autouse=True)
def doubles():
    """NAdam keeps its product of momenta in the default type."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


OPTIMIZERS = {
    "gd": lambda p: torch.optim.SGD(p, 1),
    "heavy-ball": lambda p: torch.optim.SGD(p, 1, momentum=0.9),
    "nesterov": lambda p: torch.optim.SGD(p, 1, momentum=0.9, nesterov=True),
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "nadam": torch.optim.NAdam,
}


def torch_path(method, lr, momentum, **settings):
    p = torch.tensor([1.0, 1.5], dtype=torch.float64, requires_grad=True)
    optimizer, path = OPTIMIZERS[method]([p], **settings), [p.tolist()]
    for step in range(40):
        optimizer.param_groups[0]["lr"] = lr(step)
        if method in ("heavy-ball", "nesterov"):
            optimizer.param_groups[0]["momentum"] = momentum(step)
        optimizer.zero_grad()
        (p[0] ** 4 + torch.sin(p[0] * p[1]) + 3 * p[1] ** 2).backward()
        optimizer.step()
        path.append(p.tolist())
    return path


def ravine_path(method, **settings):
    loss = "x^4 + sin(xy) + 3y^2"
    return ravine.run(loss, start=(1, 1.5), method=method, steps=40, **settings).lookaheads


@pytest.mark.parametrize("method", OPTIMIZERS)
def test_constant_settings(method):
    expected = torch_path(method, lambda _: 0.01, lambda _: 0.9)
    np.testing.assert_allclose(ravine_path(method, lr=0.01), expected, atol=1e-12)


@pytest.mark.parametrize("method", ["gd", "heavy-ball", "nesterov"])
def test_schedules_in_torchs_convention(method):
    schedules = {"lr": lambda t: 0.005 * (t % 7), "momentum": lambda t: 0.95 - 0.01 * t}
    path = ravine_path(method, convention="torch", **schedules)
    np.testing.assert_allclose(path, torch_path(method, **schedules), atol=1e-12)


@pytest.mark.parametrize("method", ["adagrad", "rmsprop", "adam", "adamw", "nadam"])
def test_own_settings(method):
    ours = {"eps": 1e-2, "weight_decay": 0.3}
    theirs = ours | {"adagrad": {}, "rmsprop": {"alpha": 0.8}}.get(method, {"betas": (0.7, 0.8)})
    ours |= {"momentum": 0.7} | ({} if method == "adagrad" else {"beta2": 0.8})
    expected = torch_path(method, lambda _: 0.05, None, **theirs)
    np.testing.assert_allclose(ravine_path(method, lr=0.05, **ours), expected, atol=1e-12)


def test_qhm_is_nesterov_where_its_paper_says_so():
    """Ma and Yarats, section 4.1: ν = μ, with the step size divided by 1 − μ."""
    expected = torch_path("nesterov", lambda _: 0.01, lambda _: 0.9)
    np.testing.assert_allclose(ravine_path("qhm", lr=0.1, nu=0.9), expected, atol=1e-12)
