"""A user's model, loss and batches, checked and called in one way for every measurement."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR

from ravine.torch import private
from ravine.torch.lightning_step import Moment, StandInTrainer, training_step
from ravine.torch.loss_parameters import own_parameters
from ravine.torch.mean_loss import LossCall, LossCallRecorder, count_targets
from ravine.torch.optimizers import shards
from ravine.torch.reachable import Reachable

LossFunction = Callable[..., Any] | None

TARGET_KEYS = ("labels", "label", "targets", "target", "y")
_SKIPPED = object()
_WRITE_IT = "Write the loss as `def loss_fn(model, batch)`."


class Evaluation(NamedTuple):
    loss: Tensor
    weight: float
    """The batch's part in a mean over batches, so that a short last one counts for less."""
    loss_call: LossCall | None
    """The call that compared outputs with targets, if it is known."""


class TrainingTask:
    def __init__(self, model: nn.Module, loss_fn: LossFunction, *loaders: object) -> None:
        if not isinstance(model, nn.Module):
            raise ValueError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
        if loss_fn is not None and not callable(loss_fn):
            raise ValueError(f"loss_fn must be a function, not {type(loss_fn).__name__}.")
        if isinstance(loss_fn, type):
            raise ValueError(f"loss_fn is a class: write {loss_fn.__name__}().")
        # DDP keeps state of its own between steps, and torch.compile hides forward's signature.
        while isinstance(model, DistributedDataParallel) or private.wraps_for_compile(model):
            model = next(model.children())
        self.model, self.loss_fn = model, loss_fn
        self.reachable = Reachable(model, loss_fn, loaders)
        self.loss_parameters = own_parameters(model, loss_fn, self.reachable)
        in_model = set(model.parameters())
        self.outside_model: dict[Tensor, str] = {}
        """The other tensors that require a gradient, each with a name of its own."""
        for leaf, name in self.reachable.leaves.items():
            if leaf not in in_model:
                is_taken = name in self.outside_model.values()
                self.outside_model[leaf] = f"{name}_{len(self.outside_model)}" if is_taken else name
        self.trainable = [p for p in model.parameters() if p.requires_grad] + self.loss_parameters
        if not self.trainable:
            raise ValueError(
                "There is nothing to train: no parameter of the model requires a gradient."
            )
        if any(map(nn.parameter.is_lazy, self.trainable)):
            raise ValueError("The model has lazy layers. Run one batch through it first.")
        if any(map(shards.sharding, self.trainable)) or private.flattened_by_fsdp1(self.trainable):
            raise ValueError("Sharded models (FSDP) are not supported. Pass the model unsharded.")
        self.device = self.trainable[0].device
        self._takes_model = next(iter(_signature(loss_fn)), None) == "model"
        self._is_lightning = loss_fn is None and hasattr(model, "automatic_optimization")
        if self._is_lightning and not model.automatic_optimization:
            raise ValueError(f"training_step steps its own optimizers. {_WRITE_IT}")
        self.may_differentiate = self._takes_model or self._is_lightning
        """The loss itself may need gradients, as a gradient penalty does."""
        self.has_skipped = False
        self.stand_in: StandInTrainer | None = None
        """What a LightningModule sees as its Trainer, while `tune` trains it."""
        self._forward_parameters = _signature(model)

    def loss(self, batch: Any, index: int = 0, moment: Moment | None = None) -> Tensor | None:
        """`index` is the batch's place in its epoch. None if a `training_step` skips the batch."""
        loss, _ = self._call(batch, index, moment)
        return None if loss is _SKIPPED else _checked(loss)

    def evaluate(self, batch: Any, index: int = 0) -> Evaluation:
        with LossCallRecorder() as recorder:
            loss, users_call = self._call(batch, index)
        if loss is _SKIPPED:
            return Evaluation(torch.zeros(()), 0, None)
        loss = _checked(loss)
        if recorder.labels is not None:
            weight = recorder.labels
        elif isinstance(batch, Mapping):
            weight = count_targets(batch, _targets(batch))
        else:
            weight = count_targets(batch, users_call.targets if users_call else None)
        return Evaluation(loss, weight, recorder.loss_call(loss, users_call))

    def _call(
        self, batch: Any, index: int, moment: Moment | None = None
    ) -> tuple[Any, LossCall | None]:
        """The loss, and the call `loss_fn(outputs, targets)` if that is how it was made."""
        # An autocast block around the caller would keep its copies of earlier weights.
        torch.clear_autocast_cache()
        batch = _copied_to(batch, self.device)
        if self._is_lightning:
            return self._training_step(batch, index, moment or Moment()), None
        if self.loss_fn is not None and self._takes_model:
            return self.loss_fn(self.model, batch), None
        try:
            return self._call_by_convention(batch)
        except (TypeError, AttributeError) as error:
            raise ValueError(
                f"The batch {_outline(batch)} does not fit the call {self._convention(batch)}: "
                f"{str(error).rstrip('.')}. {_WRITE_IT}"
            ) from error

    def _call_by_convention(self, batch: Any) -> tuple[Any, LossCall | None]:
        if isinstance(batch, Mapping):
            outputs, targets = self._forward(batch), _targets(batch)
        else:
            items = list(batch) if isinstance(batch, list | tuple) else [batch]
            has_targets = self.loss_fn is not None and len(items) > 1
            inputs = items[:-1] if has_targets else items
            outputs = self.model(*inputs)
            targets = items[-1] if items else None
        if self.loss_fn is None:
            return _loss_in(outputs), None
        loss = self.loss_fn(outputs, targets)
        return loss, LossCall(self.loss_fn, outputs, targets, loss)

    def _convention(self, batch: Any) -> str:
        if isinstance(batch, Mapping):
            return "model(**batch)" if self.loss_fn is None else "loss_fn(model(**inputs), targets)"
        return "model(*batch)" if self.loss_fn is None else "loss_fn(model(*batch[:-1]), batch[-1])"

    @cached_property
    def _idle_trainer(self) -> StandInTrainer:
        idle = torch.optim.SGD(self.trainable, lr=0.0)
        return StandInTrainer(idle, LambdaLR(idle, lambda _: 1.0), steps=1)

    def _training_step(self, batch: Any, index: int, moment: Moment) -> Any:
        if self.stand_in is None:
            self._idle_trainer.move_to(moment)
        output = training_step(self.model, self.stand_in or self._idle_trainer, batch, index)
        if output is None:
            self.has_skipped = True
            return _SKIPPED
        return _loss_in(output)

    def _forward(self, batch: Mapping[str, Any]) -> Any:
        inputs = {key: value for key, value in batch.items() if key not in TARGET_KEYS}
        named = {key: value for key, value in batch.items() if key in self._forward_parameters}
        if any(p.kind is p.VAR_KEYWORD for p in self._forward_parameters.values()):
            return self.model(**(batch if self.loss_fn is None else inputs | named))
        if named:
            return self.model(**named)
        if len(inputs) == 1:
            return self.model(*inputs.values())
        raise ValueError(
            f"Cannot tell which of the batch's keys {list(batch)} the model takes. {_WRITE_IT}"
        )


def _checked(loss: object) -> Tensor:
    if not isinstance(loss, Tensor):
        raise ValueError(f"The loss must be a scalar tensor, not {type(loss).__name__}.")
    if loss.numel() != 1:
        raise ValueError(
            f"The loss must be a scalar, but has shape {tuple(loss.shape)}. Take its mean."
        )
    if torch.is_grad_enabled() and not loss.requires_grad:
        raise ValueError(
            "There is nothing to train: the loss depends on no parameter that requires a "
            "gradient. Is it detached, or computed under torch.no_grad()?"
        )
    return loss.reshape(())


def check_batches(name: str, batches: Iterable[Any]) -> None:
    if isinstance(batches, Iterator):
        raise ValueError(
            f"{name} is a one-shot iterator, but is read more than once. "
            "Pass a list or a DataLoader."
        )
    if _is_one_batch(batches):
        raise ValueError(f"{name} looks like a single batch. Put it in a list.")
    if isinstance(batches, torch.utils.data.Dataset) and not isinstance(batches, Iterable):
        raise ValueError(f"{name} is a data set. Put it in a DataLoader.")
    if not isinstance(batches, Iterable):
        raise ValueError(f"{name} must be a list or a DataLoader, not {type(batches).__name__}.")


def _is_one_batch(value: Any) -> bool:
    if isinstance(value, list) and all(isinstance(item, Tensor) for item in value):
        # A DataLoader's batch is `[inputs, targets]`, which differ. Batches of one tensor do not.
        return len({(item.dim(), item.dtype) for item in value}) > 1
    if isinstance(value, tuple):
        return bool(value) and isinstance(value[0], Tensor)
    return isinstance(value, Tensor | Mapping)


def one_pass(name: str, batches: Iterable[Any]) -> Iterator[Any]:
    empty = True
    for batch in batches:
        empty = False
        yield batch
    if empty:
        raise ValueError(f"{name} gave no batches: it is empty, or can be read only once.")


def _signature(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(optional(function, "forward") or function).parameters
    except Exception:  # None, compiled code, or an object that refuses to be inspected
        return {}


def optional(owner: object, name: str) -> Any:
    """An attribute, or None. A user's property or `__getattr__` may raise anything."""
    try:
        return getattr(owner, name)
    except Exception:
        return None


def _loss_in(output: Any) -> Any:
    return output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", output)


def _targets(batch: Mapping[str, Any]) -> Any:
    return next((batch[key] for key in TARGET_KEYS if key in batch), batch)


def _outline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"with keys {list(value)}"
    if isinstance(value, list | tuple):
        shown = ", ".join(map(_outline, value[:5]))
        return f"({shown}, …)" if len(value) > 5 else f"({shown})"
    return type(value).__name__


def _copied_to(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        # A copy, since a model or a loss may write into its input.
        return value.to(device, copy=True)
    if hasattr(type(value), "to"):
        return value.to(device)
    if isinstance(value, Mapping):
        return {key: _copied_to(item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # A named tuple is rebuilt by `_make`.
        return getattr(value, "_make", type(value))(_copied_to(item, device) for item in value)
    return value
