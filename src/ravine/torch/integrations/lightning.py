"""The monitor and a plan in Lightning. Needs the extra `lightning`."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig

from ravine.torch.integrations.callback import Watching
from ravine.torch.tuning import Plan


class MonitorCallback(Watching, Callback):
    """`Trainer(callbacks=[MonitorCallback()])`. Its state goes into Lightning's checkpoints.

    Args:
        validation: the name under which the module logs its held-out loss.
        optimizer: which one to watch, if the module has several. Then no losses are recorded,
            since `training_step` does not say whose it returns.
        options: `Monitor`'s keywords.
    """

    def __init__(self, *, validation: str = "val_loss", optimizer: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self._validation, self._index = validation, optimizer
        self._saved: dict[str, Any] | None = None
        self._global_step = 0

    @property
    def state_key(self) -> str:
        return f"ravine.MonitorCallback[{self._index}]"

    def state_dict(self) -> dict[str, Any]:
        return self._saved or (self._monitor.state_dict() if self._monitor else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved = state_dict

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not 0 <= self._index < len(trainer.optimizers):
            raise ValueError(
                f"There is no optimizer {self._index}: the module has {len(trainer.optimizers)}."
            )
        done = self._global_step = trainer.global_step
        saved, self._saved = self.state_dict() if done else None, None
        # With manual optimization, Lightning cannot know how often the module steps.
        left = trainer.estimated_stepping_batches - done if pl_module.automatic_optimization else 0
        self._start(trainer.optimizers[self._index], pl_module, saved, left)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if loss is not None and len(trainer.optimizers) == 1:
            # Lightning has divided it.
            self._losses.append(loss.detach() * trainer.accumulate_grad_batches)
        if trainer.global_step != self._global_step:
            self._global_step = trainer.global_step
            self._end_update(len(self._losses))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = trainer.callback_metrics.get(self._validation)
        is_training = trainer.state.fn == "fit" and not trainer.sanity_checking
        if loss is not None and is_training and self._monitor:
            self._monitor.record_validation(loss)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._stop()


def optimizers(plan: Plan, module: LightningModule) -> OptimizerLRSchedulerConfig:
    """What `configure_optimizers` returns. Left to itself, Lightning steps a schedule by epoch."""
    optimizer, scheduler = plan.build(module)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def arguments(plan: Plan) -> dict[str, Any]:
    """The plan's length, clipping and accumulation, for `Trainer(**arguments(plan))`."""
    return {
        "max_steps": plan.steps,
        "gradient_clip_val": plan.max_grad_norm,
        "accumulate_grad_batches": plan.accumulate,
    }
