"""Every kind of loss keeps one contract, so each works wherever a loss is taken."""

import csv
import json
from itertools import islice

import numpy as np
import pytest

import ravine
from ravine.objectives import resolve
from tests.made_up_loss import Model

STEPS, LR, MOMENTUM = 12, 0.03, 0.6
SETTINGS = {"steps": STEPS, "lr": LR, "momentum": MOMENTUM}
ROWS = {
    "a": [0, 1, 2, 3, 4, 5, 6, 7],
    "b": [3, 1, 4, 1, 5, 9, 2, 6],
    "amount": [1, 3, 4, 8, 9, 10, 14, 15],
    "sold": [0, 1, 0, 0, 1, 0, 1, 1],
}


class EmptySubclass(ravine.Objective):
    pass


def quartic(kind):
    return kind(lambda x: (x**4).sum() / 4, lambda x: x**3, coordinates=["p", "q"])


KINDS = {
    "built-in": lambda: resolve("ill-conditioned"),
    "formula": lambda: resolve("x^2 + sin(3y) + y^2"),
    "quadratic": lambda: ravine.quadratic([[3, 1], [1, 2]]),
    "least squares": lambda: ravine.table(ROWS, "amount", exclude="sold"),
    "logistic": lambda: ravine.table(ROWS, "sold", exclude="amount"),
    "network": lambda: ravine.network("moons", hidden=[3], points=20),
    "functions": lambda: quartic(ravine.Objective),
    "empty subclass": lambda: quartic(EmptySubclass),
    "made up": Model,
}


@pytest.fixture(scope="module", params=KINDS)
def loss(request):
    return KINDS[request.param]()


def start_of(loss):
    return ravine.run(loss, steps=1).positions[0]


def heavy_ball_by_hand(loss, gradients):
    x = start_of(loss)
    v, losses = np.zeros_like(x), [loss.value(x)]
    for gradient in islice(gradients, STEPS):
        v = MOMENTUM * v - LR * gradient(x)
        x = x + v
        losses.append(loss.value(x))
    return losses


@pytest.fixture(scope="module")
def expected(loss):
    return heavy_ball_by_hand(loss, [loss.gradient] * STEPS)


def test_its_gradient_is_the_slope_of_its_value(loss):
    x = start_of(loss) + 0.1
    shifts = 1e-6 * np.eye(len(x))
    slopes = (loss.values(x[:, None] + shifts) - loss.values(x[:, None] - shifts)) / 2e-6
    np.testing.assert_allclose(loss.gradient(x), slopes, rtol=1e-5, atol=1e-7)


def test_it_measures_what_it_says_that_it_does(loss):
    points = np.outer(start_of(loss), [1, 0.5])
    measured = loss.metrics(points)
    assert measured.keys() == {"losses", *loss.metric_names}
    np.testing.assert_allclose(measured["losses"], [loss.value(x) for x in points.T])


def test_run_compare_and_sweep_give_what_a_plain_loop_gives(loss, expected):
    run = ravine.run(loss, method="heavy-ball", **SETTINGS)
    np.testing.assert_allclose(run.losses, expected, rtol=1e-9)
    race = ravine.compare(loss, ["gd", "heavy-ball"], **SETTINGS)
    np.testing.assert_array_equal(race["heavy-ball"].losses, run.losses)
    grid = ravine.sweep(
        loss, method="heavy-ball", steps=STEPS, lr=[LR / 2, LR], momentum=[MOMENTUM]
    )
    np.testing.assert_allclose(grid.losses[0, 1], expected[-1], rtol=1e-9)


def test_it_is_taken_in_its_own_batches_or_refuses_them(loss):
    if not loss.example_count:
        with pytest.raises(ValueError, match="batch"):
            ravine.run(loss, batch_size=3)
        return
    gradients = (
        lambda x, batch=batch: loss.batch_gradients(x[:, None], batch)[:, 0]
        for batch in loss.batches(3, seed=5)
    )
    by_hand = heavy_ball_by_hand(loss, gradients)
    in_batches = {"method": "heavy-ball", "batch_size": 3, "seed": 5}
    run = ravine.run(loss, **in_batches, **SETTINGS)
    np.testing.assert_allclose(run.losses, by_hand, rtol=1e-9)
    grid = ravine.sweep(loss, **in_batches, steps=STEPS, lr=[LR], momentum=[MOMENTUM])
    np.testing.assert_allclose(grid.losses[0, 0], by_hand[-1], rtol=1e-9)


@pytest.mark.parametrize("kind", ["least squares", "logistic", "network", "made up"])
def test_a_batchs_gradient_is_the_slope_of_its_value(kind):
    loss = KINDS[kind]()
    x, batch = start_of(loss)[:, None] + 0.1, next(loss.batches(3, seed=5))
    shifts = 1e-6 * np.eye(len(x))
    slopes = (loss.batch_values(x + shifts, batch) - loss.batch_values(x - shifts, batch)) / 2e-6
    np.testing.assert_allclose(loss.batch_gradients(x, batch)[:, 0], slopes, rtol=1e-5, atol=1e-7)
    everything = np.arange(loss.example_count)
    np.testing.assert_allclose(loss.batch_values(x, everything), loss.values(x))


def test_its_default_settings_go_downhill(loss):
    run = ravine.run(loss, method="gd", steps=STEPS)
    assert run.losses[-1] < run.losses[0]


def test_its_figure_draws_every_step(loss):
    figure = ravine.run(loss, method="heavy-ball", **SETTINGS).plot()
    lengths = [len(line.get_xdata()) for axes in figure.axes for line in axes.lines]
    assert lengths.count(STEPS + 1) >= 2  # The loss, and the path.


def test_the_lab_shows_the_same_run(loss, expected):
    lab = ravine.Lab(loss, methods="heavy-ball", start=start_of(loss).tolist(), **SETTINGS)
    answers = {}
    for view in ("landscape", "runs", "csv", "code"):
        reply = lab._workbench.reply(view, json.dumps(lab.scenario))
        assert reply.is_good, reply.text
        answers[view] = json.loads(reply.text)["answer"]
    assert answers["landscape"]["abilities"]["example_count"] == loss.example_count
    shown = [float(row["loss"]) for row in csv.DictReader(answers["csv"].splitlines())]
    np.testing.assert_allclose(shown, expected, rtol=1e-9)
