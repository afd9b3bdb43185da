"""A model on a GPU as a loss."""

import numpy as np
import pytest
import torch

import ravine
from ravine.torch import objective
from tests.torch.devices import needs_gpu
from tests.torch.landscape.models import cnn, train, weights
from tests.torch.networks import everything

pytestmark = needs_gpu


def test_a_run_on_a_gpu_is_torchs_own_and_can_be_drawn():
    model, loss_fn, batches = cnn()
    before = everything(model.cuda())
    loss = objective(model, loss_fn, batches, validation=batches)
    run = ravine.run(loss, method="heavy-ball", lr=0.02, momentum=0.9, steps=8)
    run.plot()
    assert everything(model) == before

    on_gpu = [(inputs.cuda(), targets.cuda()) for inputs, targets in batches]
    *_, _ = train(model, loss_fn, on_gpu, torch.optim.SGD(model.parameters(), 0.02, 0.9), 8)
    (path,) = loss.paths([model.state_dict()]).values()
    assert path.held_out_losses[0] == pytest.approx(run.held_out_losses[-1], rel=1e-2)
    np.testing.assert_allclose(run.positions[-1], weights(model.cpu()), atol=1e-3)
