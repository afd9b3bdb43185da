"""Trains and scores the borrowed model, and counts what that costs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ravine.torch import ranks
from ravine.torch.curvature import rough_curvature
from ravine.torch.mean_loss import ConstantGuess
from ravine.torch.optimizers import SGD
from ravine.torch.problem import Problem
from ravine.torch.snapshot import Snapshot, dismiss_workers, parked
from ravine.torch.tuning.feed import Feed, Place, sample
from ravine.torch.tuning.recipe import Group, make_optimizer

# The curvature only bounds the search, so a few Lanczos iterations do.
_CURVATURE_PRODUCTS = 4
CURVATURE_COST = 1 + 2 * _CURVATURE_PRODUCTS


class Checkpoint(NamedTuple):
    """A run parked on the CPU."""

    model: Snapshot
    place: Place
    optimizer: dict[str, Any] | None = None


class Score(NamedTuple):
    loss: float
    constant: bool
    """The model gave every example the same output."""


@dataclass
class Trainer:
    problem: Problem
    groups: tuple[Group, ...]
    nesterov: bool
    batches: Iterable[Any]
    validation: Iterable[Any] | None
    on_spend: Callable[[int], None]
    started: Iterable[Any] = ()
    spent: int = 0
    """In training steps. A forward pass alone counts as one, a Hessian-vector product as two."""
    parameters: list[Tensor] = field(init=False)
    batch_size: float = 1.0
    loss_scale: float = 0.0
    """What one good step could gain at the start: a size for a loss that happens to be near 0."""

    def __post_init__(self) -> None:
        model = self.problem.model
        everything = list(model.parameters())
        chosen = [everything[i] for group in self.groups for i in group.positions]
        self.parameters = [p for p in chosen if p.requires_grad]
        if not self.parameters:
            raise ValueError(
                "There is nothing to train: no parameter in params requires a gradient."
            )
        # Pretrained models arrive in eval mode. In a training one, layers in eval mode are meant.
        if not model.training:
            model.train()
        self._trained = set(self.parameters)
        self._non_finite_at: set[int] = set()
        ranks.copy_from_first([*self.parameters, *model.buffers()])
        self._feed = Feed(self.problem, self.batches, self.started)
        self.start = Checkpoint(Snapshot(self.problem.reachable.modules), self._feed.place())

    def park(self, optimizer: SGD | None = None) -> Checkpoint:
        saved = None
        if optimizer is not None:
            saved = optimizer.state_dict()
            saved["state"] = {
                key: {name: parked(x) if isinstance(x, Tensor) else x for name, x in entry.items()}
                for key, entry in saved["state"].items()
            }
        return Checkpoint(
            Snapshot(self.problem.reachable.modules, self.start.model), self._feed.place(), saved
        )

    def resume(self, checkpoint: Checkpoint, momentum: float) -> SGD:
        checkpoint.model.restore()
        self._feed.seek(checkpoint.place)
        parameters = dict(enumerate(self.problem.model.parameters()))
        optimizer = make_optimizer(parameters, self.groups, 1.0, momentum, self.nesterov)
        if checkpoint.optimizer is not None:
            optimizer.load_state_dict(checkpoint.optimizer)
        return optimizer

    def step(self, optimizer: SGD, lr: float, factor: float = 1.0) -> float:
        """One update. Returns the loss before it. If that is not finite, the run cannot go on."""
        batch = next(self._feed)
        loss = self._backward(batch)
        if not math.isfinite(loss):
            self._check_batch(batch)
            return loss
        for settings, group in zip(optimizer.param_groups, self.groups, strict=True):
            settings["lr"] = lr * group.lr_scale * factor
        optimizer.step()
        return loss

    def first_curvature(self) -> float:
        """The curvature at the start, or a stand-in where the loss shows none."""
        self.resume(self.start, 0.0)
        batch = next(self._feed)
        evaluation = self.problem.evaluate(batch)
        loss = self._backward(batch, evaluation.loss)
        [self.batch_size] = ranks.mean([evaluation.weight], self.problem.device)
        if not math.isfinite(loss):
            raise ValueError(
                f"The loss is {'NaN' if math.isnan(loss) else 'infinite'} at the start, before "
                "any step. Check the data and the loss function."
            )
        squares = 0.0
        for name, parameter in self.problem.model.named_parameters():
            if parameter.grad is not None and parameter in self._trained:
                squares += parameter.grad.to_dense().abs().float().square().sum().item()
                if not math.isfinite(squares):
                    raise ValueError(f"The gradient of {name} is not finite at the start.")
        # A smooth loss that cannot go below zero has at least this curvature somewhere.
        implied = squares / (2 * abs(loss)) if loss else 0.0
        measured = self.curvature(self.start)
        curvature = measured if measured > implied / 100 else implied or 1.0
        self.loss_scale = squares / (2 * curvature)
        return curvature

    def curvature(self, checkpoint: Checkpoint) -> float:
        """Roughly, on one batch. It is 0 for a model without a second derivative."""
        self.resume(checkpoint, 0.0)
        value, passes = rough_curvature(
            self.problem, self.parameters, next(self._feed), _CURVATURE_PRODUCTS
        )
        self._spend(passes)
        return value

    def score(self, most: int) -> Score:
        """The mean loss on a sample that is the same every time, held out if the user gave any.

        It disturbs buffers, modes and random state, so training goes on only from a checkpoint.
        """
        model, name, batches = self.problem.model, "batches", self.batches
        if self.validation is not None:
            name, batches = "validation", self.validation
            model.eval()
        dismiss_workers(self.problem.reachable.persistent_loaders)
        self.start.place.now.restore_seeded()
        total = size = count = 0.0
        guess = ConstantGuess()
        # A loss that is given the model may differentiate it, as a gradient penalty does.
        with torch.set_grad_enabled(self.problem.takes_model):
            for index, batch in enumerate(sample(name, batches, most)):
                loss, weight, comparison = self.problem.evaluate(batch, index)
                count += 1
                if weight:
                    total, size = total + weight * loss.item(), size + weight
                    guess.add(weight, comparison)
            lead = guess.shortfall(own_only=True) if math.isfinite(total) else math.nan
        total, lead, size, count = ranks.mean([total, lead, size, count], self.problem.device)
        self._spend(math.ceil(count))
        if not (size and math.isfinite(total)):
            return Score(math.inf, False)
        return Score(total / size, abs(lead) <= 1e-6 * abs(total))

    def _check_batch(self, batch: Any) -> None:
        """When two runs break on the same batch, see whether the untrained model does too."""
        if (step := self._feed.taken) in self._non_finite_at:
            self.start.model.restore()
            if not math.isfinite(self._backward(batch)):
                raise ValueError(
                    f"The loss on batch {step} is NaN or infinite even for the untrained model. "
                    "Check that batch's data."
                )
        self._non_finite_at.add(step)

    def _backward(self, batch: Any, loss: Tensor | None = None) -> float:
        for parameter in self.problem.reachable.leaves:
            parameter.grad = None
        if loss is None:
            loss = self.problem.loss(batch, self._feed.offset - 1)
        loss.backward()  # type: ignore[no-untyped-call]
        ranks.average_gradients(self.parameters)
        self._spend(1)
        return ranks.mean([loss.item()], self.problem.device)[0]

    def _spend(self, steps: int) -> None:
        self.spent += steps
        self.on_spend(self.spent)
