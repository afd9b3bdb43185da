"""Calls a LightningModule's `training_step` with no Trainer, and with nothing logged."""

import inspect
from types import SimpleNamespace
from typing import Any, NamedTuple

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class Moment(NamedTuple):
    """How far a run has come."""

    step: int = 0
    epoch: int = 0
    steps: int = 1


class StandInTrainer:
    """What a `training_step` usually reads from its Trainer: the optimizer and the step count."""

    logger = progress_bar_callback = None
    loggers = ()
    is_global_zero = False  # So that `self.print` is silent.

    def __init__(self, optimizer: Optimizer, scheduler: LRScheduler, steps: int) -> None:
        self.optimizers, self._scheduler = [optimizer], scheduler
        self.lr_scheduler_configs = [SimpleNamespace(scheduler=scheduler)]
        self.max_steps = self.estimated_stepping_batches = steps
        self.current_epoch = 0

    @property
    def global_step(self) -> int:
        return self._scheduler.last_epoch

    def move_to(self, moment: Moment) -> None:
        """For a run whose updates are not made by this optimizer."""
        self._scheduler.last_epoch, self.current_epoch, self.max_steps = moment
        self.estimated_stepping_batches = moment.steps


class StandInOptimizer:
    """Like Lightning's wrapper, it has the optimizer's attributes and holds it as `optimizer`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(self.optimizer, name)


def training_step(module: Any, trainer: StandInTrainer, batch: Any, index: int) -> Any:
    """This changes the module's attributes. `borrowed` gives it its own back."""
    module.trainer = trainer
    (optimizer,) = trainer.optimizers
    module.optimizers = lambda use_pl_optimizer=True: (
        StandInOptimizer(optimizer) if use_pl_optimizer else optimizer
    )
    module.log = module.log_dict = lambda *_, **__: None
    if len(inspect.signature(module.training_step).parameters) > 1:
        return module.training_step(batch, index)
    return module.training_step(batch)
