import numpy as np
import pytest
import torch

import ravine
from ravine.objectives.table import Scaling, TableLoss, load
from tests.objectives.table.samples import HOUSES


@pytest.mark.parametrize("scaling", Scaling)
@pytest.mark.parametrize("target", ["price", "garden"])
def test_value_gradient_and_hessian_match_autograd(target, scaling):
    loss = TableLoss(load(HOUSES, target), scaling)
    x, y = torch.tensor((loss.data.x - loss.centre) / loss.scale), torch.tensor(loss.data.y)
    functional = torch.nn.functional
    criterion = (
        functional.mse_loss if target == "price" else functional.binary_cross_entropy_with_logits
    )

    def reference(w):
        return criterion(x @ w, y)

    w = torch.tensor(0.7 * loss.best)
    derivatives = torch.autograd.functional
    assert loss.value(w.numpy()) == pytest.approx(reference(w).item(), rel=1e-12)
    np.testing.assert_allclose(loss.gradient(w.numpy()), derivatives.jacobian(reference, w), 1e-9)
    hessian = derivatives.hessian(reference, w).numpy()
    np.testing.assert_allclose(loss.hessian(w.numpy()), hessian, 1e-9, 1e-12)


def test_the_condition_number_is_that_of_the_correlations():
    loss = ravine.table(HOUSES, "price")
    assert loss.condition_number == pytest.approx(np.linalg.cond(np.corrcoef(loss.data.x[:, 1:].T)))
    raw = ravine.table(HOUSES, "price", standardize=False)
    assert raw.condition_number == pytest.approx(np.linalg.cond(raw.data.x) ** 2)


def test_rare_columns_keep_their_zeros_and_so_their_low_curvature():
    pool = np.where(np.arange(200) < 2, 40.0, 0)
    data = load({"y": np.sin(np.arange(200)), "mall": np.arange(200) >= 196, "pool": pool}, "y")
    assert np.diag(TableLoss(data).hessian([0, 0, 0])) == pytest.approx([2, 2, 2])
    kept = TableLoss(data, Scaling.KEEP_RARITY)
    assert np.diag(kept.hessian([0, 0, 0])) == pytest.approx([2, 2 * 0.02, 2 * 0.01])


def test_a_plane_holds_the_other_weights_at_their_best():
    loss = ravine.table(HOUSES, "price")
    plane = loss.plane(3, 1)
    moved = loss.best.copy()
    moved[[3, 1]] = 5, 7
    assert plane.coordinates == ("heating=oil", "Größe")
    assert plane.value([5, 7]) == pytest.approx(loss.value(moved))
    assert plane.gradient([5, 7]) == pytest.approx(loss.gradient(moved)[[3, 1]])
    with pytest.raises(ValueError, match="two different weights"):
        loss.plane(1, 1)


@pytest.mark.parametrize("target", ["price", "garden"])
def test_run_compare_and_sweep_take_a_table(target):
    loss = ravine.table(HOUSES, target)
    for run in [ravine.run(loss), *ravine.compare(loss).values()]:
        assert run.outcome == "converged"
        assert run.losses[-1] == pytest.approx(loss.lowest_loss)
    edge = 2 * 1.5 / loss.curvature[1]
    grid = ravine.sweep(loss, method="heavy-ball", lr=[0.5 * edge, 1.5 * edge], momentum=[0.5])
    assert (grid.outcomes[0] == "converged").tolist() == [True, False]
