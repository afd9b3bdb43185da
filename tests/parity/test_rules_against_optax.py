import jax
import numpy as np
import optax
import pytest

import ravine
from tests.rules.documented import EXAMPLES

PEERS = {
    "lion": (
        optax.lion(0.01, b1=0.8, b2=0.9, weight_decay=0.1),
        {"beta2": 0.9, "weight_decay": 0.1},
    ),
    "schedule-free": (optax.contrib.schedule_free(optax.sgd(0.01), 0.01, b1=0.8), {}),
}


@pytest.mark.parametrize("method", PEERS)
def test_path(method):
    optimizer, own = PEERS[method]
    run = ravine.run("beale", method=method, lr=0.01, momentum=0.8, steps=30, **own)
    path = optax_path(optimizer, run.objective, 30)
    # optax keeps the weights of the average in single precision.
    np.testing.assert_allclose(run.lookaheads, path, rtol=1e-5)


def optax_path(optimizer, loss, steps, **more):
    """On Beale's function. `more` has a function of the position for each extra argument."""
    with jax.enable_x64():
        p = jax.numpy.array([1.0, 1.5])
        state, path = optimizer.init(p), [p]
        for _ in range(steps):
            extra = {name: of_position(p) for name, of_position in more.items()}
            updates, state = optimizer.update(loss.gradient(p), state, p, **extra)
            path.append(p := p + updates)
    return path


def test_polyaks_step():
    run = ravine.run("beale", method=EXAMPLES["polyak"], lr=0.1, steps=30)
    loss = run.objective
    path = optax_path(optax.polyak_sgd(0.1), loss, 30, value=loss.value)
    np.testing.assert_allclose(run.positions, path, rtol=1e-8)


def test_sam():
    run = ravine.run("beale", method=EXAMPLES["sam"], lr=0.01, rho=0.1, steps=30)
    loss = run.objective
    uphill = optax.chain(optax.contrib.normalize(), optax.sgd(0.1))
    optimizer = optax.contrib.sam(optax.sgd(0.01), uphill, opaque_mode=True)
    path = optax_path(optimizer, loss, 30, grad_fn=lambda _: lambda p, _: loss.gradient(p))
    np.testing.assert_allclose(run.positions, path, rtol=1e-8)
