import jax
import numpy as np
import optax
import pytest

import ravine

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
    with jax.enable_x64():
        p = jax.numpy.array([1.0, 1.5])
        state, path = optimizer.init(p), [p]
        for _ in range(30):
            updates, state = optimizer.update(run.objective.gradient(p), state, p)
            path.append(p := p + updates)
    # optax keeps the weights of the average in single precision.
    np.testing.assert_allclose(run.lookaheads, path, rtol=1e-5)
