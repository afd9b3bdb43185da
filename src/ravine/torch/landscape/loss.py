"""A PyTorch model's loss as an `Objective`, and the step sizes at which it learns."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ravine import checks
from ravine.engine import limits
from ravine.engine.paths import Paths
from ravine.engine.sweep import sweep
from ravine.objectives.objective import Floats, Objective, Preset, Progress
from ravine.rules import Rule
from ravine.torch.curvature import CurvatureGauge
from ravine.torch.landscape.checkpoints import Checkpoints, read_paths
from ravine.torch.landscape.model import Batch, FlatModel, Sample, Training
from ravine.torch.optimizers.muon.split import muon_split
from ravine.torch.optimizers.muon.stacks import Matrices
from ravine.torch.task import LossFunction, TrainingTask, check_batches
from ravine.torch.tuning.methods import expected_lr
from ravine.torch.tuning.progress import ProgressDisplay
from ravine.wording import counted, rounded

MAX_WEIGHTS = 5_000_000
MOST_SNAPSHOTS = 41
_MOST_KEPT_WEIGHTS = 100_000_000
"""In all the snapshots of one path."""
_STEPS = 300
_HELD_OUT_PER_TRAINING_BATCH = 4
_CURVATURE_TOLERANCE = 0.05

# As shares of `expected_lr`, which is for a schedule that warms up and decays.
_ADAPTIVE_SHARES = {"muon": 0.4, "adagrad": 1.5, "rmsprop": 0.08, "lion": 0.07}
_USUAL_SHARE = 0.25
# These average their gradients, so momentum does not lengthen their steps.
_LIKE_PLAIN_DESCENT = ("qhm", "schedule-free")
_TRIAL_STEPS, _TRIAL_FACTOR, _MOST_TRIALS = 20, 3, 20


class ModelLoss(Objective):
    """Make one with `ravine.torch.objective`. Its coordinates are the trainable weights."""

    is_gradient_known_right = True
    shows_coordinates = False
    borrows_users_objects = True

    def __init__(self, model: FlatModel, held_out: Sample, shows_progress: bool) -> None:
        self.model, self._held_out, self._shows_progress = model, held_out, shows_progress
        preset = Preset(
            start=model.start.astype(float),
            minima=(),
            steps=_STEPS,
            sweep_size=4,
            sweep_span=(0.2, 5),
            runaway=3,
        )
        name = type(model.task.model).__name__
        super().__init__(self._value_at, self._gradient_at, name=name, preset=preset)
        self.reading = f"{name} with {counted(model.size, 'trainable weight')}"
        self.precision = model.precision
        self.snapshot_count = min(MOST_SNAPSHOTS, _MOST_KEPT_WEIGHTS // model.size)
        self.metric_names = ("held_out_losses",) if held_out else ()
        data = [batch.data for batch in model.sample]
        self._gauge = CurvatureGauge(model.task, data, _CURVATURE_TOLERANCE)
        self._tried_step_size = cache(partial(_by_trial, self))

    def paths(self, checkpoints: Checkpoints) -> Paths:
        """Score training that has been done already, by any optimizer.

        Args:
            checkpoints: By name, each path's state dicts or their files. They come in order, or
                in a dictionary by step.
        """
        return read_paths(self, self.model, checkpoints)

    def _value_at(self, x: Floats) -> float:
        return float(self.values(x[:, None])[0])

    def _gradient_at(self, x: Floats) -> Floats:
        return self.gradients(x[:, None])

    def values(self, points: Floats) -> Floats:
        return self.model.losses(points, self.model.sample)

    def gradients(self, points: Floats) -> Floats:
        return self.model.gradients(points)

    def metrics(self, points: Floats) -> dict[str, Floats]:
        measured = {"losses": self.values(points)}
        if self._held_out:
            measured["held_out_losses"] = self.model.losses(points, self._held_out, held_out=True)
        return measured

    def sharpness(self, x: Floats) -> float:
        with self.model.borrowed():
            self.model.load(x)
            return self._gauge.measure()

    def begin_training(self, seed: int, steps: int) -> Training:
        return Training(self.model, seed, steps)

    def batch_values(self, points: Floats, batch: Batch) -> Floats:
        return batch.values(points)

    def batch_gradients(self, points: Floats, batch: Batch) -> Floats:
        return batch.gradients(points)

    @cached_property
    def matrices(self) -> list[NDArray[np.intp]]:  # type: ignore[override]
        """Those that `ravine.torch.Muon` would orthogonalise."""
        task = self.model.task
        sizes = [weight.numel() for weight in task.trainable]
        parts = torch.split(torch.arange(self.model.size, device="cpu"), sizes)
        places = dict(zip(task.trainable, parts, strict=True))
        matrices: list[NDArray[np.intp]] = []
        for _, weight, algorithm, _, cut in muon_split(task.model):
            if algorithm == "muon" and weight in places:
                for block in cut.split(places[weight].view(weight.shape)):
                    form = Matrices.of(block.shape, cut.stacked)
                    matrices += list(block.reshape(form.number, form.rows, form.columns).numpy())
        return matrices

    def step_size(self, rule: Rule, batch_size: int | None = None) -> float:
        """A user's rule keeps its own default, unless that is larger than Ravine's would be."""
        if rule.takes_loss and rule.settings["lr"]:  # For a line search it is only a first try.
            return float(rule.settings["lr"])
        name = rule.name if rule.built_in else ""
        if rule.adaptive:
            lr = rounded(_ADAPTIVE_SHARES.get(name, _USUAL_SHARE) * self._expected_lr, 2)
        else:
            is_plain = not rule.uses_momentum or name in _LIKE_PLAIN_DESCENT
            lr = self._tried_step_size("gd" if is_plain else "heavy-ball")
        return float(min(lr, rule.settings["lr"] or math.inf))

    @cached_property
    def _expected_lr(self) -> float:
        with self.model.borrowed():
            self.model.load(self.model.start)
            return expected_lr(self.model.task.trainable, _STEPS)

    def describe_start(self, x: Floats) -> str:
        return "its given weights" if np.array_equal(x, self.model.start) else "other weights"

    def describe_scoring(self) -> str:
        held_out = f" and {len(self._held_out):,} held out" if self._held_out else ""
        count = len(self.model.sample)
        return f"scored on {count:,} training {'batch' if count == 1 else 'batches'}{held_out}"

    @contextmanager
    def showing_progress(self, title: str, given: Progress | None) -> Iterator[Progress | None]:
        with ProgressDisplay(1, self._shows_progress and not given, title) as display:
            yield given or display.show_share


def _by_trial(loss: ModelLoss, method: str) -> float:
    """Half of the step size that does best in a short run. The curvature at the start is no guide:
    it is far too high under BatchNorm, and far too low in a deep network without it."""
    first_loss, slope = loss.value(loss.model.start), loss.gradient(loss.model.start)
    # Far larger steps may also lower the loss, but by killing the units. So the search begins at
    # a step that would, on a straight slope, take away no more than the whole loss.
    first_lr = min(0.1, abs(first_loss) / (slope @ slope or 1)) or 0.1

    @cache
    def last_loss(rung: int) -> float:
        lr, momentum = first_lr * _TRIAL_FACTOR**rung, 0 if method == "gd" else 0.9
        tried = sweep(
            loss, method=method, lr=lr, momentum=momentum, steps=_TRIAL_STEPS, progress=_silently
        )
        is_better = not tried.failed.item() and tried.losses.item() <= first_loss
        return tried.losses.item() if is_better else math.inf

    rung = 0
    for rung in range(0, -_MOST_TRIALS, -1):
        if last_loss(rung - 1) >= last_loss(rung) < math.inf:
            break
    while 0 <= rung < _MOST_TRIALS and last_loss(rung + 1) < last_loss(rung):
        rung += 1
    return rounded(first_lr * _TRIAL_FACTOR**rung / 2, 2)


def _silently(done: int, whole: int) -> None:
    pass


def objective(
    model: nn.Module,
    loss_fn: LossFunction,
    batches: Iterable[Any],
    *,
    validation: Iterable[Any] | None = None,
    sample: int = 8,
    progress: bool = True,
) -> ModelLoss:
    """Your model's loss, for `ravine.run`, `compare`, `sweep` and `Lab`, or to draw its `paths`.

    Each run starts from the weights and the random state of this moment, and takes a batch an
    update. The model, its gradients and the random state are always left as they were.

    Args:
        model, loss_fn, batches, validation: as `tune` takes them.
        sample: on how many training batches the loss is scored. The held-out loss is scored on
            four times as many.
        progress: whether long work shows its progress on standard error.

    >>> batches = [(torch.ones(4, 2), torch.zeros(4, 1))]
    >>> objective(nn.Linear(2, 1), nn.MSELoss(), batches)
    <ModelLoss Linear with 3 trainable weights>
    """
    check_batches("batches", batches)
    if validation is not None:
        check_batches("validation", validation)
    sample = checks.count("sample", checks.positive("sample", sample))
    task = TrainingTask(model, loss_fn, batches, validation)
    _check_weights(task.trainable)
    flat, held_out = FlatModel(task, batches, sample), list[Any]()
    if validation is not None:
        with flat.borrowed():
            task.model.eval()
            size = _HELD_OUT_PER_TRAINING_BATCH * sample
            held_out += flat.draw_sample("validation", validation, size)
    loss = ModelLoss(flat, held_out, progress)
    for name, values in zip(("batches", "validation"), loss.metrics(flat.start[:, None]).values()):  # noqa: B905
        if not np.isfinite(values).all():
            raise ValueError(
                f"The loss on {name} is NaN or infinite at the start, before any step."
            )
    return loss


def _check_weights(weights: list[torch.Tensor]) -> None:
    count = sum(weight.numel() for weight in weights)
    advice = "Freeze some layers, or use tune and Monitor, which take any size."
    limits.check("trainable weights", count, MAX_WEIGHTS, advice)
    if any(weight.is_complex() for weight in weights):
        raise ValueError("The model has complex weights. Ravine's rules work on real numbers.")
    if any(weight.is_meta for weight in weights):
        raise ValueError("The model's weights are on the meta device, so they have no values.")
