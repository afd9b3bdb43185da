"""Checkpoints as people save them, and the ground under their paths."""

import copy
import os

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.interpolate import RegularGridInterpolator
from torch import nn, optim

import ravine
from ravine.engine.ground import surveying
from ravine.engine.sheet import PathSurface
from ravine.engine.work import finish
from ravine.torch import objective
from tests.torch.landscape.models import cnn, evaluated, train, transformer, weights
from tests.torch.networks import everything


def saved(model, loss_fn, batches, optimizer, steps):
    updates = train(model, loss_fn, batches, optimizer, steps)
    return [copy.deepcopy(model.state_dict()) for _ in updates]


@pytest.fixture
def trained():
    model, loss_fn, batches = cnn()
    loss = objective(model, loss_fn, batches, validation=batches[2:], sample=1)
    return loss, saved(model, loss_fn, batches, optim.AdamW(model.parameters(), 0.05), 2)


def assert_each_path_lies_on_the_ground(paths):
    ground = finish(surveying(paths, 84, 76))
    height_at = RegularGridInterpolator((ground.across, ground.up), ground.losses.T)
    for path, track in zip(paths, ground.tracks, strict=True):
        assert not track.is_cut
        assert np.median(np.abs(height_at(track.places) / track.losses - 1)) < 0.05, path.label
    return height_at


def test_paths_of_other_lengths_and_starts_have_their_own_losses_and_buffers():
    model, loss_fn, batches = cnn()
    # With its BatchNorm in eval mode, even the training loss depends on a path's own buffers.
    frozen = copy.deepcopy(model)
    frozen[1].eval()
    loss = objective(frozen, loss_fn, batches[:1], validation=batches)
    other = cnn()[0]
    checkpoints = {
        "AdamW": saved(model, loss_fn, batches, optim.AdamW(model.parameters(), 0.03), 90),
        "SGD": saved(other, loss_fn, batches, optim.SGD(other.parameters(), 0.1), 12),
    }
    before = everything(frozen)
    paths = loss.paths(checkpoints)
    assert_each_path_lies_on_the_ground(list(paths.values()))
    assert everything(frozen) == before

    path = paths["AdamW"]
    assert (len(path.losses), len(paths["SGD"].losses)) == (91, 13)
    assert path.kept_steps.tolist() == [*range(0, 90, 4), 90]
    for step in (0, 44, 90):
        model.load_state_dict(checkpoints["AdamW"][step])
        assert path.losses[step] == pytest.approx(evaluated(model, loss_fn, batches[:1]))
        assert path.held_out_losses[step] == pytest.approx(evaluated(model, loss_fn, batches))
        np.testing.assert_array_equal(path.positions[path.kept_steps == step][0], weights(model))


def test_the_ground_of_runs_with_batchnorm_is_their_own_loss_and_the_sheets_between_them():
    loss = objective(*cnn(), sample=1)
    runs = ravine.compare(loss, ["gd", "nesterov", "muon"], lr=0.03, steps=40)
    height_at = assert_each_path_lies_on_the_ground(runs.runs)

    paths, losses = zip(*((run.positions, run.losses) for run in runs.runs), strict=True)
    sheet = PathSurface(paths, losses, 84, 76)
    places = np.random.default_rng(0).uniform(*sheet.view.T, (100, 2))
    errors = height_at(places) / loss.values(sheet.weights(places).T) - 1
    assert np.abs(errors).mean() < 0.02


def test_the_figure_has_the_paths_in_2d_and_3d_the_losses_and_the_curvature(trained, tmp_path):
    loss, checkpoints = trained
    paths = loss.paths({"AdamW": dict(zip([0, 50, 100], checkpoints, strict=True))})
    assert f"100 {paths['AdamW'].losses[-1]:.6g}" in " ".join(repr(paths).split())
    flat, solid, losses, curvature = paths.plot(tmp_path / "paths.png").axes
    assert (flat.name, solid.name, curvature.get_xlabel()) == ("rectilinear", "3d", "step")
    drawn = [10 ** line.get_ydata() for line in losses.lines]
    np.testing.assert_allclose(drawn, [paths["AdamW"].held_out_losses, paths["AdamW"].losses])
    np.testing.assert_allclose(10 ** solid.lines[-1].get_data_3d()[2], paths["AdamW"].losses)

    (curvature,) = ravine.run(loss, method="gd", lr=0.1, steps=1).plot(panels="curvature").axes
    assert 10 ** curvature.lines[-1].get_ydata()[0] == pytest.approx(2 / 0.1)


def test_a_run_that_blows_up_does_not_flatten_the_curvature_of_the_others():
    x = torch.randn(16, 2)
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    loss = objective(model, nn.MSELoss(), [(x, x[:, :1])])
    runs = ravine.compare(loss, ["gd", "adam"], lr={"gd": 10, "adam": 0.01}, steps=3)
    losses, axes = runs.plot(panels=["loss", "curvature"]).axes
    assert losses.get_ylim()[0] == pytest.approx(np.log10(runs["adam"].losses.min()), abs=0.25)
    low, high = axes.get_ylim()
    assert axes.dataLim.y1 > 7 > high > axes.lines[-1].get_ydata().max() > low


def prefixed(prefix):
    return lambda state: {prefix + name: value for name, value in state.items()}


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda state: {"model": state, "optimizer": {"state": {}}, "step": 3},
        lambda state: {"epoch": 1, "state_dict": prefixed("model.")(state)},
        prefixed("module."),
        prefixed("module._orig_mod."),
    ],
)
def test_files_are_read_as_trainers_save_them(trained, wrapped, tmp_path):
    loss, checkpoints = trained
    files = [tmp_path / "0.pt", str(tmp_path / "1.ckpt"), tmp_path / "2.safetensors"]
    torch.save(wrapped(checkpoints[0]), files[0])
    torch.save(wrapped(checkpoints[1]), files[1])
    save_file(checkpoints[2], files[2])
    paths = loss.paths({"files": iter(files), "dicts": checkpoints})
    np.testing.assert_array_equal(paths["files"].held_out_losses, paths["dicts"].held_out_losses)


def test_a_file_cannot_run_code(trained, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    loss, checkpoints = trained
    torch.save({"model": checkpoints[0], "extra": Planted()}, tmp_path / "planted.pt")
    with pytest.raises(ValueError, match=r"planted\.pt .* not safe to read"):
        loss.paths([tmp_path / "planted.pt"])
    assert not (tmp_path / "ran").exists()


def test_what_is_no_path_of_this_model_is_refused_by_name(trained, tmp_path):
    loss, (first, second, _) = trained
    (tmp_path / "empty.pt").touch()
    (tmp_path / "text.pt").write_text("hello")
    without_mean = {name: value for name, value in second.items() if name != "1.running_mean"}
    for checkpoints, message in [
        ([first, nn.Linear(1, 1).state_dict()], "1 of 'mine' is of another model: .* no 'weight'"),
        ([second | {"5.bias": torch.zeros(3)}], r"its '5.bias' has shape \(3,\)"),
        ([without_mean], "it has no '1.running_mean'"),
        ([first, first], "all the same.*deepcopy"),
        ([tmp_path / "missing.pt"], "no checkpoint file at .*missing.pt"),
        ([tmp_path / "empty.pt"], "empty.pt cannot be read"),
        ([tmp_path / "text.pt"], "text.pt .* torch.save did not write it"),
        ([], "has no checkpoints"),
        (first, "must be a list"),
        ("folder", "must be a list"),
    ]:
        with pytest.raises(ValueError, match=message):
            loss.paths({"mine": checkpoints})
    with pytest.raises(ValueError, match="takes lists of checkpoints by name"):
        loss.paths({})


def test_tied_and_frozen_weights_may_be_left_out_but_not_be_another_models():
    model, loss_fn, batches = transformer()
    loss = objective(model, loss_fn, batches)
    state = model.state_dict()
    lean = {name: value for name, value in state.items() if name not in ("head.weight", "places")}
    assert loss.paths([lean])["checkpoints"].losses[0] == loss.value(weights(model))
    with pytest.raises(ValueError, match="other values for 'places', which is frozen"):
        loss.paths([state | {"places": state["places"] + 1}])
