"""The sheet under a network's paths, read as a viewer reads it: from the grid that is drawn."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import ravine
from ravine.engine.sheet import PathSurface, frames

THROWN = {"method": "heavy-ball", "lr": 30}
RACES = {
    "momentum": {},
    "muon": {"methods": ["gd", "heavy-ball", "nesterov", "muon"]},
    "minibatches": {"batch_size": 32},
    "far but finite": {"methods": {"gd": {}, "nesterov": {}, "thrown": THROWN | {"lr": 5}}},
    "diverged": {"methods": {"gd": {}, "nesterov": {}, "thrown": THROWN}},
}


def sheet_of(*paths):
    return PathSurface(paths, [-np.arange(len(path)) for path in paths], 12, 8)


@pytest.mark.parametrize("race", RACES)
def test_the_ground_under_a_path_is_its_own_loss(race):
    net = ravine.network("spirals")
    runs = ravine.compare(net, **RACES[race]).runs
    paths = [run.positions[frames(run.steps)] for run in runs]
    sheet = PathSurface(paths, [run.losses[frames(run.steps)] for run in runs], 96, 64)
    are_cut = [count < len(path) for count, path in zip(sheet.shown_counts, paths, strict=True)]
    assert are_cut == [run.key == "thrown" for run in runs]
    heights = np.log([*sheet.ground(net.values)]).T
    height_at = RegularGridInterpolator((sheet.across, sheet.up), heights, bounds_error=False)

    ends = []
    for run in runs:
        if run.key == "thrown":
            continue
        ground = np.exp(height_at(sheet.places(run.positions)))
        factors = np.maximum(ground / run.losses, run.losses / ground)
        assert np.median(factors) < (1.25 if race == "muon" else 1.03), run.label
        assert np.quantile(factors, 0.95) < 1.6, run.label
        ends.append((run.losses[-1], ground[-1]))
    for loss, ground in ends:
        assert all(ground < other_ground for other, other_ground in ends if other > 1.3 * loss)


@pytest.mark.parametrize("data", ["moons", "circles"])
def test_between_two_paths_there_is_no_ridge_that_a_blend_of_their_weights_lacks(data):
    net = ravine.network(data)
    runs = ravine.compare(net, methods=["nesterov", "adam"]).runs
    paths = [run.positions[frames(run.steps)] for run in runs]
    sheet = PathSurface(paths, [run.losses[frames(run.steps)] for run in runs], 96, 64)
    straight = np.linspace(paths[0][-1], paths[1][-1], 41)
    on_sheet = sheet.weights(sheet.places(straight))
    assert net.values(on_sheet.T).max() == pytest.approx(net.values(straight.T).max(), rel=0.2)


def test_the_sheet_passes_through_every_point_and_lies_over_its_place():
    random = np.random.default_rng(0)
    paths = [np.cumsum([np.zeros(30), *random.normal(size=(6, 30))], axis=0) for _ in range(3)]
    sheet = sheet_of(*paths)
    for path in paths:
        assert sheet.weights(sheet.places(path)) == pytest.approx(path, abs=1e-6)
    places = random.normal(size=(5, 2))
    assert sheet.places(sheet.weights(places)) == pytest.approx(places)
    assert np.diff(sheet.across) == pytest.approx(sheet.up[1] - sheet.up[0])


def test_the_plane_states_its_share():
    path = np.array([[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]]) + 7.0
    sheet = sheet_of(path)
    assert sheet.share == pytest.approx(13 / 14)
    assert np.abs(sheet.places(path)) == pytest.approx(np.array([[0, 0], [3, 0], [0, 2], [0, 0]]))


@pytest.mark.parametrize("second", [[], [[1, 1, 1]], [[np.inf, 0, 0]], [[1e300, 0, 0]]])
def test_paths_that_go_nowhere_have_a_ground(second):
    path = np.array([[1.0, 1, 1], *second])
    sheet = sheet_of(path, path)
    assert sheet.share == 1
    assert np.isfinite([*sheet.ground(lambda points: np.sum(points**2, axis=0))]).all()


def test_a_large_model_is_asked_for_a_few_values_at_a_time():
    path = np.outer(np.arange(3.0), np.ones(1_000_000))
    sizes = []

    def values(points):
        sizes.append(points.size)
        return points[0]

    assert len(next(sheet_of(path).ground(values))) == 12
    assert max(sizes) <= 4_000_000
