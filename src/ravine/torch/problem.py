"""A user's model, loss and batches, checked and called in one way for every measurement."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

LossFunction = Callable[..., Any] | None

TARGET_KEYS = ("labels", "label", "targets", "target", "y")


class Problem:
    def __init__(self, model: nn.Module, loss_fn: LossFunction) -> None:
        if not isinstance(model, nn.Module):
            raise ValueError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
        if loss_fn is not None and not callable(loss_fn):
            raise ValueError(f"loss_fn must be a function, not {type(loss_fn).__name__}.")
        if isinstance(loss_fn, type):
            raise ValueError(f"loss_fn is a class: write {loss_fn.__name__}().")
        # DDP keeps state of its own between steps, and torch.compile hides forward's signature.
        while isinstance(model, DistributedDataParallel) or hasattr(model, "_orig_mod"):
            model = next(model.children())
        self.model, self.loss_fn = model, loss_fn
        # A loss that is a module may have buffers and parameters too.
        self.modules = nn.ModuleList([model, *[loss_fn] * isinstance(loss_fn, nn.Module)])  # type: ignore[list-item]
        self.trainable = [p for p in self.modules.parameters() if p.requires_grad]
        if not self.trainable:
            raise ValueError(
                "There is nothing to train: no parameter of the model requires a gradient."
            )
        if any(map(nn.parameter.is_lazy, self.trainable)):
            raise ValueError("The model has lazy layers. Run one batch through it first.")
        if any(hasattr(p, "device_mesh") for p in self.trainable):
            raise ValueError("Sharded models (FSDP) are not supported. Pass the model unsharded.")
        self.device = self.trainable[0].device
        self._keywords = inspect.signature(model.forward).parameters
        self.takes_model = _first_parameter(loss_fn) == "model"

    def loss(self, batch: Any) -> Tensor:
        # An autocast block around the caller would keep its copies of earlier weights.
        torch.clear_autocast_cache()
        loss = self._call(_moved(batch, self.device))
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

    def _call(self, batch: Any) -> Any:
        if self.loss_fn is None:
            output = (
                self._forward(batch) if isinstance(batch, Mapping) else self.model(*_items(batch))
            )
            return (
                output.get("loss")
                if isinstance(output, Mapping)
                else getattr(output, "loss", output)
            )
        if self.takes_model:
            return self.loss_fn(self.model, batch)
        if isinstance(batch, Mapping):
            targets = next((batch[key] for key in TARGET_KEYS if key in batch), batch)
            return self.loss_fn(self._forward(batch), targets)
        items = _items(batch)
        return self.loss_fn(self.model(*items[:-1] or items), items[-1])

    def _forward(self, batch: Mapping[str, Any]) -> Any:
        inputs = {key: value for key, value in batch.items() if key not in TARGET_KEYS}
        named = {key: value for key, value in batch.items() if key in self._keywords}
        if any(p.kind is p.VAR_KEYWORD for p in self._keywords.values()):
            return self.model(**batch if self.loss_fn is None else inputs | named)
        if named:
            return self.model(**named)
        if len(inputs) == 1:
            return self.model(*inputs.values())
        raise ValueError(
            f"Cannot tell which of the batch's keys {list(batch)} the model takes. "
            "Write the loss as `def loss_fn(model, batch)`."
        )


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
        # A DataLoader gives `[inputs, targets]`. Lone tensors, a batch each, would be alike.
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


def examples(batch: Any) -> int:
    """The length of a batch's first tensor, so that a short last batch counts for less."""
    if isinstance(batch, Tensor):
        return len(batch) if batch.dim() else 0
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, list | tuple):
        return next(filter(None, map(examples, batch)), 0)
    return 0


def _first_parameter(function: LossFunction) -> str | None:
    if function is None or inspect.isbuiltin(function):
        return None
    target = function.forward if isinstance(function, nn.Module) else function
    return next(iter(inspect.signature(target).parameters), None)


def _items(batch: Any) -> list[Any]:
    return list(batch) if isinstance(batch, list | tuple) else [batch]


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        # A copy, since a model or a loss may write into its input.
        return value.to(device, copy=True)
    if hasattr(value, "to"):
        return value.to(device)
    if isinstance(value, Mapping):
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # A named tuple is rebuilt by `_make`.
        return getattr(value, "_make", type(value))(_moved(item, device) for item in value)
    return value
