import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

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


def classes(rows=300):
    random = np.random.default_rng(0)
    x = random.normal(50, 10, (rows, 2))
    return x, 1.0 * (random.logistic(size=rows) < 0.4 * (x[:, 0] - 50) + 0.05 * (x[:, 1] - 50))


def lowest_log_loss(x, y):
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y)
    return log_loss(y, model.predict_proba(x), normalize=False)


@pytest.mark.parametrize("wild", [1e6, 999999999, -1e12])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 2), (200, 1)])
@pytest.mark.parametrize("separable", [False, True])
def test_wild_cells_do_not_hide_the_lowest_log_loss(wild, rows, columns, separable):
    x, y = classes()
    # The rows that are predicted with certainty cost nothing, so the others set the lowest loss.
    x[:rows, :columns], y[:rows], y[-3:] = wild, wild > 0, 1
    table = {"a": x[:, 0], "b": x[:, 1], "y": y, "rare": separable * (np.arange(300) >= 297)}
    loss, rest = ravine.table(table, "y"), slice(rows, 297 if separable else None)
    assert loss.lowest_loss == pytest.approx(lowest_log_loss(x[rest], y[rest]) / 300, rel=1e-4)
    assert loss.separable == separable


@pytest.mark.parametrize("wild", [999999999, 1e13])
def test_a_wild_cell_on_the_wrong_side_costs_its_column(wild):
    x, y = classes()
    x[0, 0], y[0] = wild, 0
    loss = ravine.table({"a": x[:, 0], "b": x[:, 1], "y": y}, "y")
    assert loss.lowest_loss == pytest.approx(lowest_log_loss(x[1:, 1:], y[1:]) / 300, rel=1e-6)
    assert not loss.separable


@pytest.mark.parametrize("noise", [1, 1e-5])
def test_a_long_table_is_solved_as_accurately_as_a_short_one(noise):
    x, y = classes(40_000)
    table = {"a": x[:, 0] + 1e6, "b": x[:, 0] + noise * x[:, 1], "y": y}
    assert ravine.table(table, "y").lowest_loss == pytest.approx(lowest_log_loss(x, y) / len(y))
    loss = ravine.table(table | {"y": x @ [2, 3 * noise] + 5}, "y")
    assert loss.coefficients(loss.best)[1:] == pytest.approx([-1, 3], rel=1e-6)


def test_the_excess_log_loss_keeps_its_digits_next_to_the_minimum():
    x, y = classes()
    loss = ravine.table({"a": x[:, 0], "b": x[:, 1], "y": y}, "y")
    distances = np.array([1e-4, 1e-6, 1e-9])
    excess = loss.excess(points := loss.best[:, None] + np.outer([1, -1, 2], distances))
    assert excess[0] == pytest.approx(loss.value(points[:, 0]) - loss.lowest_loss)
    assert excess / distances**2 == pytest.approx(excess[0] / 1e-8, rel=1e-3)
