"""Reports and figures of a kind of loss that Ravine has never heard of."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import ravine
from ravine.engine.compare import Comparison
from ravine.engine.methods import entries
from ravine.engine.problem import make_problem
from ravine.engine.run import running
from ravine.engine.work import finish
from ravine.objectives.objective import Preset, Vectorised
from ravine.render.data import runs_csv, runs_json

pytestmark = pytest.mark.filterwarnings("error")

CURVATURES = np.array([[1.0], [2.0], [3.0], [4.0]])


class Model(Vectorised):
    """A bowl with batches and a held-out loss. It has no accuracy and no decision boundary."""

    shows_coordinates = False
    metric_names = ("held_out_losses",)
    example_count = 10

    def __init__(self, offset=0):
        self.offset = offset
        super().__init__("my model", "abcd", Preset(start=(1, 1, 1, 1), lr=0.1, minima=()))

    def values(self, points):
        return (CURVATURES * points**2).sum(axis=0) / 2 + self.offset

    def gradients(self, points):
        return CURVATURES * points

    def batches(self, size, seed):
        while True:
            yield None

    def batch_gradients(self, points, batch):
        return self.gradients(points)

    def metrics(self, points):
        losses = self.values(points)
        return {"losses": losses, "held_out_losses": losses + 1, "first_weights": points[0]}

    def describe_examples(self):
        return "10 examples"


class ModelWithCoordinates(Model):
    shows_coordinates = True
    metric_names = ("held_out_losses", "first_weights")


def descent_losses(steps):
    """Plain descent shrinks each coordinate by 1 − ηλ at each step."""
    return (CURVATURES * (1 - 0.1 * CURVATURES) ** (2 * np.arange(steps + 1))).sum(axis=0) / 2


def kept_only_at(keep, loss, steps):
    problem = make_problem(loss, steps=steps)
    listed = entries(["gd", "nesterov"], lr=0.1)
    return Comparison([finish(running(problem, entry, keep=keep)) for entry in listed])


def test_the_terminal_table_has_its_metrics_and_no_coordinates():
    lines = str(ravine.compare(Model(), ["gd"], steps=1, batch_size=5)).splitlines()
    assert lines[1].endswith("on 10 examples, in batches of 5")
    assert lines[4].split() == ["step", "loss", "held-out", "loss"]
    assert lines[6].split() == ["0", "5", "6"]
    assert lines[7].split() == ["1", "2.5", "3.5"]


def test_json_and_csv_have_its_metrics():
    run = ravine.run(Model(), method="gd", steps=5)
    (record,) = json.loads(runs_json([run]))["runs"]
    assert list(record)[-3:] == ["losses", "held_out_losses", "weights"]
    np.testing.assert_allclose(record["held_out_losses"], descent_losses(5) + 1)
    header, *rows = csv.reader(runs_csv([run]).splitlines())
    assert header == ["method", "step", "loss", "held_out_loss"]
    np.testing.assert_allclose([float(row[3]) for row in rows], descent_losses(5) + 1)


def test_the_figure_has_the_losses_the_sheet_and_the_curvature():
    run = ravine.run(Model(), method="gd", steps=5, batch_size=5)
    losses, sheet, curvature = run.plot().axes
    held_out, training = (10 ** line.get_ydata() for line in losses.lines)
    np.testing.assert_allclose([training, held_out], [descent_losses(5), descent_losses(5) + 1])
    assert len(sheet.lines[-1].get_xdata()) == 6
    measured, stable_limit = (10 ** np.array(line.get_ydata()) for line in curvature.lines)
    np.testing.assert_allclose(measured, 4, rtol=0.01)
    np.testing.assert_allclose(stable_limit, 2 / 0.1)
    with pytest.raises(ValueError, match=r"Choose from 'loss', 'path', 'surface', 'curvature'\.$"):
        run.plot(panels="boundary")


@pytest.mark.parametrize("offset", [1e5, -20])
def test_large_and_negative_losses_are_in_the_frame(offset):
    losses, sheet = (
        ravine.run(Model(offset), method="gd", steps=5).plot(panels=["loss", "path"]).axes
    )
    low, high = losses.get_ylim()
    assert all(
        ((low < line.get_ydata()) & (line.get_ydata() < high)).all() for line in losses.lines
    )
    assert sheet.collections


def test_a_metric_of_its_own_stands_beside_its_coordinates():
    runs = ravine.compare(ModelWithCoordinates(), ["gd"], steps=2)
    assert "first weights" in str(runs)
    rows = list(csv.DictReader(runs_csv(runs.runs).splitlines()))
    assert [row["first_weights"] for row in rows] == [row["position_a"] for row in rows]
    (axes,) = runs.plot(panels="first_weights").axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), [1, 0.9, 0.81])


def test_a_path_that_is_kept_at_some_steps_is_shown_at_those():
    runs = kept_only_at([0, 1, 10], ModelWithCoordinates(), steps=400)
    steps = runs["gd"].kept_steps
    assert 2 not in steps

    rows = list(csv.DictReader(runs_csv([runs["gd"]]).splitlines()))
    assert float(rows[10]["position_a"]) == pytest.approx(0.9**10)
    assert float(rows[11]["gradient_a"]) == pytest.approx(0.9**10)
    assert (rows[11]["position_a"], rows[10]["gradient_a"]) == ("", "")
    assert json.loads(runs_json(runs.runs))["runs"][0]["kept_steps"] == steps.tolist()
    assert f"{descent_losses(3)[3]:.6g}" in str(runs)

    _, coordinate, _ = runs.plot(panels=["path", "a", "speed"]).axes
    np.testing.assert_allclose(coordinate.lines[0].get_xydata(), np.c_[steps, 0.9**steps])


def test_a_models_sheet_curvature_and_animation_use_the_steps_that_it_kept(tmp_path):
    figure = kept_only_at([0, 1, 10], Model(), steps=400).plot(panels=["path", "curvature"])
    assert figure.axes[1].lines[0].get_xdata()[:3].tolist() == [0, 1, 10]
    kept_only_at([0], Model(), steps=2).plot(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 3


def test_under_a_schedule_the_stable_limit_follows_the_step_size():
    run = ravine.run("x^2", steps=3, lr=lambda step: 0.4 / (step + 1), method="gd")
    (axes,) = run.plot(panels="curvature").axes
    np.testing.assert_allclose(10 ** axes.lines[-1].get_ydata()[:3], [5, 10, 15])


def test_a_formulas_curvature():
    (axes,) = ravine.run("x^4", start=1, steps=3, lr=0.1, method="gd").plot(panels="curvature").axes
    np.testing.assert_allclose(10 ** axes.lines[0].get_ydata()[:2], [12, 12 * 0.6**2], rtol=1e-4)
