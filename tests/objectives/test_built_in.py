import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import ravine
from ravine.objectives import BUILT_IN, resolve


@pytest.mark.parametrize("name", BUILT_IN)
def test_known_minima_are_minima(name):
    loss = resolve(name)
    for minimum in loss.preset.minima:
        assert loss.gradient(minimum) == pytest.approx(0, abs=1e-12)
        assert np.linalg.eigvalsh(loss.hessian(minimum)).min() > 0


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"limit-cycle"}))
def test_the_preset_starts_in_view_and_leads_to_a_known_minimum(name):
    preset, run = resolve(name).preset, ravine.run(name, method="heavy-ball")
    assert all(low < x < high for x, (low, high) in zip(preset.start, preset.view, strict=True))
    assert np.abs(run.positions[-1] - preset.minima).max(axis=1).min() < 0.02


def test_rosenbrock_and_rastrigin_take_any_dimension():
    x = np.linspace(-1, 2, 12)
    assert resolve("rosenbrock", dimension=12).value(x) == pytest.approx(rosen(x))
    assert resolve("rosenbrock", dimension=12).gradient(x) == pytest.approx(rosen_der(x))
    textbook = 10 * 12 + np.sum(x**2 - 10 * np.cos(2 * np.pi * x))
    assert ravine.run("rastrigin", start=x, steps=0).losses[0] == pytest.approx(textbook)
    assert resolve("rastrigin", dimension=500).value(np.zeros(500)) == 0


def test_names():
    assert resolve(" Local_Minima ").name == "local-minima"
    with pytest.raises(ValueError, match="Did you mean 'rosenbrock'"):
        resolve("rosenbrok")
    with pytest.raises(ValueError, match="Unknown loss 'ackley'"):
        resolve("ackley")
