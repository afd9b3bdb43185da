import numpy as np
import pytest
from PIL import Image

import ravine
from ravine.render.data import csv_text

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("suffix", "mark"), [("png", b"PNG"), ("svg", b"<svg"), ("PDF", b"%PDF")])
def test_formats(tmp_path, suffix, mark):
    ravine.compare("ravine").plot(path := tmp_path / f"figure.{suffix}")
    assert mark in path.read_bytes()[:300]


def test_animation_has_a_frame_for_each_step(tmp_path):
    ravine.compare(steps=3).plot(path := tmp_path / "figure.gif")
    with Image.open(path) as animation:
        assert animation.n_frames == 4


@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("beale", {"lr": 1}),
        ("parabola", {"lr": 3, "steps": 2000}),
        ("parabola", {"exact": True, "steps": 0}),
        ("ln x", {"start": -1}),
        ("x^2 - y^2", {"steps": 3000}),
        ("0*x*y", {}),
        ("rosenbrock", {"start": [0] * 5}),
        (ravine.Objective(lambda x: x @ x, lambda x: 2 * x, name=r"$\oops{$"), {"start": (1, 2)}),
    ],
)
def test_awkward_runs_draw_their_true_path(loss, settings):
    run = ravine.run(loss, **settings)
    figure = run.plot()
    figure.draw_without_rendering()
    starts = [line.get_xdata()[:2].tolist() for line in figure.axes[0].lines]
    assert run.positions[:2, 0].astype(float).tolist() in starts


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 8},
        {"lr": [30, 40]},
        {"lr": [1, 0, 0.5], "momentum": 0.5},
        {"lr": 1, "momentum": [0, 0.5]},
        {"parameters": {"a": -1}, "steps": 2, "size": 4},
    ],
)
def test_awkward_sweeps_draw_every_cell(settings):
    grid = ravine.sweep(**settings)
    figure = grid.plot()
    figure.draw_without_rendering()
    outcome_mesh = figure.axes[0].collections[0].get_array()
    assert outcome_mesh.count() == np.count_nonzero(~grid.arrived)


def test_text_stays_text_in_a_spreadsheet():
    assert csv_text([["=1+1", "@a", "-b", -1.5, "plain", ""]]) == "'=1+1,'@a,'-b,-1.5,plain,\n"
