"""Rules that take the loss, or other than one gradient in an update."""

import csv
import json

import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der
from scipy.sparse.linalg import cg

import ravine
from ravine.engine.methods import entries
from ravine.engine.problem import make_problem
from ravine.engine.run import running
from ravine.engine.work import finish
from ravine.render.data import runs_csv, runs_json
from ravine.render.data.fit import fit_json
from tests.rules.documented import EXAMPLES, TEXTS
from tests.rules.plain_loop import BOWL, FUNCTIONS, START, TABLE

polyak, backtracking, conjugate, sam = EXAMPLES.values()


def test_backtracking_takes_the_longest_step_that_meets_armijos_condition():
    run = ravine.run("rosenbrock", method=backtracking, start=(-1.2, 1), steps=30)
    trials = 0.5 ** np.arange(30)
    for step, x in enumerate(run.positions[:-1]):
        g = rosen_der(x)
        is_enough = rosen(x[:, None] - g[:, None] * trials) <= rosen(x) - 1e-4 * trials * (g @ g)
        first = is_enough.argmax()
        np.testing.assert_allclose(run.positions[step + 1], x - trials[first] * g, rtol=1e-12)
        assert run.loss_calls[step + 1] - run.loss_calls[step] == first + 2


def test_backtracking_backs_away_from_where_there_is_no_loss():
    run = ravine.run("x - ln x", method=backtracking, start=3, lr=100, steps=60)
    assert run.outcome == "converged"
    assert run.positions[-1] == pytest.approx(1)


def test_conjugate_gradients_on_a_quadratic_are_scipys():
    root = np.random.default_rng(0).normal(size=(6, 6))
    hessian, start = root @ root.T + np.eye(6), np.arange(1.0, 7)
    path = [start]  # SciPy solves for the move from the start.
    cg(
        hessian,
        -hessian @ start,
        rtol=0,
        maxiter=6,
        callback=lambda move: path.append(start + move),
    )
    run = ravine.run(ravine.quadratic(hessian), method=conjugate, start=start, steps=6)
    np.testing.assert_allclose(run.positions, path, atol=1e-6)
    assert run.gradient_calls.tolist() == [0, 2, 4, 6, 8, 10, 12]


def test_conjugate_gradients_find_scipys_minimum_of_rosenbrock():
    theirs = minimize(rosen, (-1.2, 1), jac=rosen_der, method="CG", options={"gtol": 1e-9})
    run = ravine.run("rosenbrock", method=conjugate, start=(-1.2, 1), steps=3 * theirs.nit)
    np.testing.assert_allclose(run.positions[-1], theirs.x, atol=1e-7)
    assert run.outcome == "converged"


@pytest.mark.parametrize("name", EXAMPLES)
def test_as_text_and_in_a_sweep_it_gives_the_same(name):
    options = {"start": START, "steps": 25}
    run = ravine.run(BOWL, method=EXAMPLES[name], lr=0.2, **options)
    as_text = ravine.run(BOWL, method=ravine.rule(TEXTS[name]), lr=0.2, **options)
    for part in ("positions", "lookaheads", "gradient_calls", "loss_calls"):
        np.testing.assert_array_equal(getattr(as_text, part), getattr(run, part))
    grid = ravine.sweep(BOWL, method=EXAMPLES[name], lr=[0.01, 0.2], **options)
    assert grid.losses[0, 1] == run.losses[-1]


@pytest.mark.parametrize("rule", [polyak, backtracking, conjugate])
def test_a_run_that_reaches_the_minimum_has_converged(rule):
    for loss in ("parabola", "ravine"):
        assert ravine.run(loss, method=rule, steps=600).outcome == "converged"


def test_loss_may_stand_anywhere_after_state_and_with_a_default_is_a_setting():
    def last(x, gradient, state, lr, *, loss):
        return x - lr * loss(x) * gradient(x)

    def setting(x, gradient, state, lr, loss=2):
        return x - lr * loss * gradient(x)

    options = {"start": 2, "lr": 0.25, "steps": 1}
    assert ravine.run("x^2/2", method=last, **options).positions[1] == 1
    assert ravine.run("x^2/2", method=setting, loss=3, **options).positions[1] == 0.5
    with pytest.raises(ValueError, match="loss after state"):
        ravine.rule(lambda x, loss, gradient, state, lr: x)
    with pytest.raises(ValueError, match="no exact form: it takes the loss"):
        ravine.run(method=last, exact=True)


@pytest.mark.parametrize("kind", ["table", "network"])
def test_an_update_has_one_batch_and_one_draw_of_noise(kind):
    objective = ravine.table(TABLE, "y") if kind == "table" else ravine.network("xor", 2, points=9)
    log = []

    def asking(x, gradient, state, loss, lr=0.1):
        log.append((loss(x), gradient(x), gradient(x), loss(x)))
        return x - lr * gradient(x)

    options = {"batch_size": 2, "noise": 0.3, "seed": 4, "steps": 5, "lr": 0.1}
    run = ravine.run(objective, method=asking, **options)
    np.testing.assert_array_equal(
        run.positions, ravine.run(objective, method="gd", **options).positions
    )
    batches = objective.batches(2, 4)
    for x, batch, (before, g, again, after) in zip(run.positions[:5], batches, log, strict=False):
        assert before == after == objective.batch_values(x[:, None], batch)[0]
        np.testing.assert_array_equal(g, again)


@ravine.rule
def every_third(x, gradient, state, step, lr):
    if step % 3 == 0:
        state.g = gradient(x)
    return x - lr * state.g


def test_the_rows_hold_each_updates_last_gradient():
    run = ravine.run(FUNCTIONS, method=sam, start=START, lr=0.1, steps=4)
    np.testing.assert_allclose(np.linalg.norm(run.lookaheads - run.positions, axis=1), 0.05)
    np.testing.assert_allclose(np.diff(run.positions, axis=0), -0.1 * run.gradients)

    run = ravine.run(method=every_third, steps=5)
    assert run.gradient_calls.tolist() == [0, 1, 1, 1, 2, 2]
    assert np.isnan(run.gradients[:, 0]).tolist() == [False, True, True, False, True]
    assert not run.looks_ahead


def test_a_gradient_that_fails_is_blamed_where_it_was_taken():
    run = ravine.run("sqrt(x) + x^2", method=sam, start=0, steps=3)
    assert run.outcome == "undefined"
    assert "undefined at x = 0" in run.reason


@pytest.mark.parametrize(
    "options",
    [{}, {"exact": True}, {"lr": 1e80}, {"objective": ravine.network("xor", 2, points=9)}],
)
def test_a_built_in_takes_one_gradient_a_step(options):
    run = ravine.run(steps=9, **options)
    assert run.gradient_calls.tolist() == list(range(run.steps + 1))
    assert run.loss_calls.tolist() == [0] * (run.steps + 1)


def test_counts_hold_where_rows_are_dropped_or_the_run_ends_early():
    (entry,) = entries([sam])
    thinned = finish(running(make_problem("ravine", steps=200), entry, piece_length=7, keep=[0, 9]))
    diverged = ravine.run("parabola", method=sam, lr=1e30)
    assert not thinned.keeps_every_step
    assert diverged.outcome == "diverged"
    for run in (thinned, diverged):
        assert run.gradient_calls.tolist() == list(range(0, 2 * run.steps + 1, 2))


def test_a_fit_counts_calls_and_finds_the_least_squares_solution():
    fit = ravine.fit(TABLE, "y", methods=["nesterov", conjugate])
    ours, theirs = fit.runs["conjugate"], fit.runs["nesterov"]
    rows = np.column_stack([np.ones(6), TABLE["a"], TABLE["b"]])
    np.testing.assert_allclose(ours.coefficients[-1], np.linalg.lstsq(rows, TABLE["y"])[0])
    np.testing.assert_array_equal(ours.gradient_calls, 2 * ours.recorded_steps)
    np.testing.assert_array_equal(theirs.gradient_calls, theirs.recorded_steps)
    assert json.loads(fit_json(fit))["runs"][1]["loss_calls"] == ours.loss_calls.tolist()
    assert f"conjugate made {2 * ours.steps} gradient + " in repr(fit)
    assert f"conjugate fitted soonest, in {2 * ours.steps_to_settle} gradient calls" in repr(fit)
    assert fit.plot(panels="loss").axes[0].get_xlabel() == "gradient calls, full batch"


def test_a_fit_stops_a_line_search_once_it_has_the_promised_digits():
    fit = ravine.fit(TABLE, "y", methods=[backtracking])
    assert fit.converged
    assert fit.runs["backtracking"].steps < 100


def test_an_endless_search_is_refused_unless_the_loss_has_no_value():
    def forgetful(x, gradient, state, loss, lr):
        while not loss(x - lr * gradient(x)) < loss(x):
            pass
        return x - lr * gradient(x)

    with pytest.raises(ValueError, match="more than 10,000 times in one update"):
        ravine.run("x^2", method=forgetful, lr=5)
    assert ravine.run("ln x", method=forgetful, start=-1, lr=1).outcome == "undefined"


def test_output_has_the_counts():
    runs = ravine.compare("ravine", ["gd", conjugate], steps=3)
    assert json.loads(runs_json(runs.runs))["runs"][1]["gradient_calls"] == [0, 2, 4, 6]
    rows = list(csv.DictReader(runs_csv(runs.runs).splitlines()))
    assert [row["calls_of_gradient"] for row in rows] == list("01230246")
    assert "calls" not in runs_csv([runs["gd"]])
    assert "In all: 6 gradient + " in repr(runs)


@pytest.mark.parametrize("loss", ["ravine", ravine.network("xor", 2, points=9)])
def test_the_loss_is_drawn_against_gradient_calls_where_they_differ(loss):
    runs = ravine.compare(loss, ["gd", sam], steps=5)

    def drawn(**options):
        (axes,) = runs.plot(panels="loss", **options).axes
        ends = {line.get_xdata()[-1] for line in axes.lines if len(line.get_xdata()) == 6}
        return axes.get_xlabel(), ends

    assert drawn() == ("gradient calls", {5, 10})
    assert drawn(against="steps") == drawn(bound="1/k") == ("step", {5})
    with pytest.raises(ValueError, match="only against steps"):
        drawn(against="gradient_calls", bound="1/k")
    with pytest.raises(ValueError, match="against must be"):
        drawn(against="time")


def test_stacked_charts_label_their_axes_if_those_differ():
    figure = ravine.run("ravine", method=sam, steps=5).plot(panels=["path", "loss", "speed"])
    labels = [axes.xaxis.label for axes in figure.axes[1:]]
    assert [label.get_text() for label in labels if label.get_visible()] == [
        "gradient calls",
        "step",
    ]


def test_the_command_line_takes_the_axis(ravine_command, tmp_path):
    arguments = ["compare", "--against", "gradient-calls"]
    assert "add --plot" in ravine_command(*arguments)[2]
    assert ravine_command(*arguments, "--plot", tmp_path / "a.svg")[0] == 0
    assert "gradient calls" in (tmp_path / "a.svg").read_text(encoding="utf-8")
