import math
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import sympy
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression

import ravine
from tests.objectives.table.samples import HOUSES


def solution(fit):
    return [fit.intercept, *fit.coefficients.values()]


def exact_least_squares(x, y):
    a, b = (sympy.Matrix(np.vectorize(Fraction)(m).tolist()).to_DM() for m in (x, y))
    normal, right = (a.transpose() * a).to_field(), (a.transpose() * b).to_field()
    return [float(value) for value in normal.lu_solve(right).to_Matrix()]


@pytest.fixture(scope="module")
def houses():
    return ravine.fit(ravine.synthetic_houses(), target="price")


def test_linear_regression_agrees_with_scikit_learn():
    frame = load_diabetes(as_frame=True, scaled=False).frame
    fit = ravine.fit(frame, target="target")
    x, y = frame.drop(columns="target"), frame["target"]
    direct = LinearRegression().fit(x, y)
    assert fit.converged
    assert list(fit.coefficients) == list(x)
    assert solution(fit) == pytest.approx([direct.intercept_, *direct.coef_], rel=1e-8)
    assert fit.loss == pytest.approx(np.mean((direct.predict(x) - y) ** 2), rel=1e-12)


def test_logistic_regression_agrees_with_scikit_learn():
    frame = load_breast_cancer(as_frame=True).frame
    columns = list(frame)[:6]
    fit = ravine.fit(frame, target="target", columns=columns, quick=True)
    direct = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14)
    direct.fit(frame[columns], frame["target"])
    assert fit.converged
    assert solution(fit) == pytest.approx([*direct.intercept_, *direct.coef_[0]], rel=1e-6)


@pytest.mark.parametrize(("degree", "kappa"), [(2, 1e5), (3, 1e11), (4, 1e16)])
def test_six_digits_on_powers_of_the_year(degree, kappa):
    year = np.arange(1990.0, 2025)
    table = {f"year^{k}": year**k for k in range(1, degree + 1)} | {"y": np.sin(year / 5)}
    fit = ravine.fit(table, target="y", quick=True)
    assert fit.condition_number > kappa
    assert fit.converged
    assert ("decorrelated" in fit.verdict) == (degree > 2)
    assert solution(fit) == pytest.approx(exact_least_squares(fit.data.x, fit.data.y), rel=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_do_not_matter(scale, shift):
    plain = ravine.fit(HOUSES, "price", quick=True)
    moved = {name: np.multiply(HOUSES[name], scale) + shift for name in ("price", "Größe")}
    fit = ravine.fit(HOUSES | moved, "price", quick=True)
    assert fit.converged
    assert fit.coefficients["Größe"] == pytest.approx(plain.coefficients["Größe"], rel=1e-6)


@pytest.mark.parametrize(
    ("y", "expected"), [([1, 3, 5, 7, 9], [1, 2, 0]), ([1, -2, 0, 2, -1], [0, 0, 0])]
)
def test_exact_fits_and_zero_coefficients_converge(y, expected):
    fit = ravine.fit({"a": [0, 1, 2, 3, 4], "b": [1, 0, 5, 0, 1], "y": y}, "y")
    assert fit.converged
    assert solution(fit) == pytest.approx(expected, abs=1e-8)


def test_tuned_methods_keep_up_with_theory(houses):
    root = math.sqrt(houses.condition_number)
    expected = math.log(1e-6) / (2 * math.log((root - 1) / (root + 1)))
    assert houses.runs["heavy-ball"].predicted_steps == math.ceil(expected)
    for method in ravine.rules.CLASSICAL:
        run = houses.runs[method]
        assert 0.5 < run.steps_to_target / run.predicted_steps < 1.25
        again = ravine.run(houses.objective, method=method, lr=run.lr, momentum=run.momentum)
        assert again.steps_to_target == run.steps_to_target


def test_adagrad_is_tuned_as_well_as_a_fine_grid_would(houses):
    grid = ravine.sweep(houses.objective, method="adagrad", lr=np.geomspace(1e2, 1e7, 60))
    assert houses.runs["adagrad"].steps_to_target <= 1.1 * grid.steps_to_target.min()


def test_raw_units_make_a_ravine_and_the_fit_says_so(houses):
    raw = ravine.fit(ravine.synthetic_houses(), "price", standardize=False, steps=300)
    assert raw.condition_number > 1e5 * houses.condition_number
    assert raw.condition_numbers == pytest.approx(houses.condition_numbers)
    assert not raw.converged
    assert "Not converged" in raw.verdict
    assert "Raw units" in raw.verdict
    assert {run.outcome for run in raw.runs.values()} == {"unfinished"}


def test_given_settings_are_kept_and_divergence_is_named():
    fit = ravine.fit(HOUSES, "price", methods=["gd", "nesterov"], lr={"gd": 5}, momentum=0.5)
    assert (fit.runs["gd"].lr, fit.runs["nesterov"].momentum) == (5, 0.5)
    assert (fit.runs["gd"].outcome, fit.method, fit.converged) == ("diverged", "nesterov", True)
    for options in ({}, {"steps": 5}, {"batch_size": 4}):
        fit = ravine.fit(HOUSES, "price", methods="gd", lr=5, **options)
        assert not fit.converged
        assert "diverged" in fit.verdict


def test_minibatches_are_seeded_and_end_near_the_minimum(houses):
    first, again, other = (
        ravine.fit(ravine.synthetic_houses(), "price", batch_size=32, epochs=5, seed=seed)
        for seed in (1, 1, 2)
    )
    assert solution(first) == solution(again) != solution(other)
    assert houses.loss < first.loss < 1.01 * houses.loss
    assert "Minibatch noise" in first.verdict
    assert all(0 < run.steps_to_target <= run.steps == 5 * 63 for run in first.runs.values())


def test_separable_classes_are_named():
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 200))
    flag = np.arange(200) < 5
    for y, culprit in [
        (a > 0, "by 'a'."),
        (a > b, "a combination of"),
        ((a + noise > 0) | flag, "by 'flag'."),
    ]:
        table = {"a": a, "b": b, "y": y} | ({"flag": flag} if "flag" in culprit else {})
        fit = ravine.fit(table, "y", quick=True)
        assert not fit.converged
        assert culprit in fit.verdict
    assert ravine.fit({"a": a, "y": (a > 0) ^ flag}, "y", quick=True).converged


def test_a_large_logistic_table_is_tuned_on_its_quadratic_and_converges():
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 8000)).cumsum(axis=0)
    y = x[0] - x[3] + random.logistic(size=8000) > 3
    fit = ravine.fit({**dict(zip("abcd", x, strict=True)), "y": y}, "y", quick=True)
    direct = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14).fit(x.T, y)
    assert solution(fit) == pytest.approx([*direct.intercept_, *direct.coef_[0]], rel=1e-6)


def test_rare_weights_lag_under_momentum_and_not_under_adagrad(houses):
    assert [(f.name, f.feature.share) for f in houses.rare.features] == [
        ("waterfront", 0.005),
        ("mall_nearby", 0.01),
    ]
    for rare in houses.rare.features:
        assert rare.best == pytest.approx(houses.coefficients[rare.name])
        assert (
            rare.errors["adagrad"] < 0.1 < 0.3 < min(rare.errors["gd"], rare.errors["heavy-ball"])
        )
    assert houses.rare.verdict.startswith("On every rare weight, AdaGrad comes closest.")


def test_the_verdict_reports_a_loss_for_adagrad():
    # A rare feature that dominates the loss: tuning then gives every method a step that suits it.
    x, noise = np.random.default_rng(1).normal(size=(2, 2000))
    flag = np.arange(2000) < 80
    study = ravine.fit({"x": x, "flag": flag, "y": x + 50 * flag + noise}, "y").rare
    assert study.features[0].closest != "adagrad"
    assert "AdaGrad" not in study.verdict


def test_the_verdict_names_a_weight_that_no_method_nears():
    x, noise = np.random.default_rng(1).normal(size=(2, 2000))
    flag = np.arange(2000) < 2
    noise[flag] = 0  # Its best weight is then next to nothing, and any step overshoots it.
    study = ravine.fit({"x": x, "flag": flag, "y": x + noise}, "y").rare
    assert "No method gets within 50% of 'flag'" in study.verdict


def test_memory_stays_near_the_tables_size():
    random = np.random.default_rng(0)
    table = {f"x{j}": random.normal(size=100_000) for j in range(20)}
    ravine.fit(HOUSES, "price")
    tracemalloc.start()
    ravine.fit(table, "x0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8 * 20 * 100_000


def test_pandas_is_not_needed(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n0,1\n1,3\n2,6\n")
    code = (
        "import sys, ravine; sys.modules['pandas'] = None; print(ravine.fit(sys.argv[1], 'y').rows)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "3"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 0}, "lr must be positive"),
        ({"lr": {"adam": 1}}, "adam, which is not among the methods"),
        ({"momentum": 1}, "below 1"),
        ({"batch_size": 0}, "batch_size must be positive"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 10**12}, "over the limit"),
        ({"steps": 1, "epochs": 1}, "not both"),
        ({"methods": []}, "at least one method"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        ravine.fit(HOUSES, "price", **options)
