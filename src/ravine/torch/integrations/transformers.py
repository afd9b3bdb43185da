"""The monitor and a plan in Hugging Face's `Trainer`. Needs the extra `transformers`."""

from typing import Any

from torch import Tensor
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ravine.torch.integrations.callback import Watching
from ravine.torch.tuning import Plan

_KEY = "ravine.MonitorCallback"


class MonitorCallback(Watching, TrainerCallback):
    """`trainer.add_callback(MonitorCallback(trainer))`. Its state goes into the checkpoints.

    Trainer shows callbacks only a mean of many losses, with the NaNs left out. So this one takes
    the trainer, and while it trains listens to what `training_step` returns.

    Args:
        validation: the held-out loss's name among the evaluation's metrics.
        options: `Monitor`'s keywords.
    """

    def __init__(
        self, trainer: Trainer | None = None, *, validation: str = "eval_loss", **options: Any
    ) -> None:
        if not isinstance(trainer, Trainer):
            raise ValueError(
                "The callback needs the trainer, to see each loss: "
                "trainer.add_callback(MonitorCallback(trainer))."
            )
        super().__init__(**options)
        self._validation, self._is_training = validation, False
        training_step = trainer.training_step

        def listening(*args: Any, **kwargs: Any) -> Tensor:
            loss = training_step(*args, **kwargs)
            if self._is_training:
                self._losses.append(loss.detach())
            return loss

        trainer.training_step = listening  # type: ignore[method-assign]

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        saved = _stored(state).pop(_KEY, {})
        resumed = saved["monitor"] if saved.get("global_step") == state.global_step else None
        self._start(
            given["optimizer"], given["model"], resumed, state.max_steps - state.global_step
        )
        self._is_training = True

    def on_optimizer_step(self, *_: Any, **given: Any) -> None:
        # Each batch's loss comes already divided.
        self._end_update(divisor=1)

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if control.should_save:
            self._store(state)

    on_epoch_end = on_step_end

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any
    ) -> None:
        if self._is_training and self._validation in given["metrics"]:
            self.monitor.record_validation(given["metrics"][self._validation])
        if self._is_training and args.save_strategy != "no":
            self._store(state)

    def on_train_end(self, *_: Any, **given: Any) -> None:
        self._is_training = False
        self._stop()

    def _store(self, state: TrainerState) -> None:
        """Trainer calls `on_save` only after it has written its state."""
        _stored(state)[_KEY] = {
            "global_step": state.global_step,
            "monitor": self.monitor.state_dict(),
        }


def _stored(state: TrainerState) -> dict[str, Any]:
    """Not by `ExportableState`, which restores a callback by making a new one with no trainer."""
    return state.stateful_callbacks  # type: ignore[return-value]


def arguments(plan: Plan) -> dict[str, Any]:
    """The plan's length, clipping and accumulation, for `TrainingArguments(**arguments(plan))`.

    Give the trainer `optimizers=plan.build(model)` too.
    """
    return {
        "max_steps": plan.steps,
        # Trainer's default clips at 1.
        "max_grad_norm": plan.max_grad_norm or 0.0,
        "gradient_accumulation_steps": plan.accumulate,
    }
