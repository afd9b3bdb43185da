"""Reads saved weights one checkpoint at a time, checks that they fit the model, and scores them."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sized
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ravine.engine.paths import Paths, SavedPath
from ravine.objectives.objective import Floats, Objective
from ravine.torch.landscape.model import FlatModel

Checkpoint = Mapping[str, Any] | nn.Module | str | os.PathLike[str]
Series = Iterable[Checkpoint] | Mapping[int, Checkpoint]
Checkpoints = Mapping[str, Series] | Series

# The keys under which trainers save a state dict, and what their wrappers put before its names.
_HOLDERS = ("state_dict", "model_state_dict", "model", "module", "net")
_PREFIXES = ("", "module.", "model.", "module.model.", "model.module.")
_COMPILED = "_orig_mod."
_HALF_PRECISION = 0.01


def read_paths(loss: Objective, model: FlatModel, given: Checkpoints) -> Paths:
    is_named = isinstance(given, Mapping) and not (given and _is_by_step(given))
    named: Mapping[Any, Any] = given if is_named else {"checkpoints": given}  # type: ignore[assignment]
    if not named or any(isinstance(series, Tensor) for series in named.values()):
        raise ValueError('paths takes lists of checkpoints by name, as in {"AdamW": [first, ...]}.')
    numbered = {str(label): _numbered(str(label), series) for label, series in named.items()}
    whole = sum(len(series) for series in named.values() if isinstance(series, Sized))
    with loss.showing_progress("Scoring checkpoints", None) as progress:
        done = 0

        def points(label: str) -> Iterator[tuple[int, Floats]]:
            nonlocal done
            for step, checkpoint in numbered[label]:
                yield step, _point(model, checkpoint, f"Checkpoint {step:,} of {label!r:.60}")
                done += 1
                if progress:
                    progress(done, max(done, whole))

        paths = [SavedPath.scoring(loss, label, points(label)) for label in numbered]
    for path in paths:
        if len(path.positions) > 1 and not np.ptp(path.positions, axis=0).any():
            raise ValueError(
                f"The checkpoints of {path.label!r:.60} are all the same. A state dict refers to "
                "the live weights, so keep copies: copy.deepcopy(model.state_dict())."
            )
    return Paths(paths, counts_steps=all(map(_is_by_step, named.values())))


def _is_by_step(series: object) -> bool:
    return isinstance(series, Mapping) and all(isinstance(key, Integral) for key in series)


def _numbered(label: str, series: Any) -> Iterable[tuple[int, Checkpoint]]:
    if _is_by_step(series):
        return [(int(step), series[step]) for step in sorted(series)]
    if isinstance(series, str | Mapping | nn.Module) or not isinstance(series, Iterable):
        raise ValueError(
            f"The path {label!r:.60} must be a list of state dicts or files, or a dictionary of "
            f"them by step, not {type(series).__name__}."
        )
    return enumerate(series)


def _point(model: FlatModel, checkpoint: Checkpoint, where: str) -> Floats:
    """Its weights and then its buffers. The loss's own parameters stay as they were given."""
    if isinstance(checkpoint, str | os.PathLike):
        where += f" ({Path(checkpoint).name})"
        checkpoint = _loaded(Path(checkpoint))
    task = model.task
    own = _tensors(task.model.state_dict(keep_vars=True))
    saved = _without_prefix(_state_dict(checkpoint, where), own)
    varying = [*task.trainable, *model.buffers]
    values: dict[Tensor, Tensor] = {}
    for name, value in saved.items():
        if name not in own:
            raise ValueError(f"{where} is of another model: this one has no {name!r:.100}.")
        if value.shape != own[name].shape:
            raise ValueError(
                f"{where} is of another model: its {name!r} has shape {tuple(value.shape)}, and "
                f"this one's has {tuple(own[name].shape)}."
            )
        values[own[name]] = value

    followed = set(varying)
    for name, tensor in own.items():
        if tensor in followed and tensor not in values:
            raise ValueError(f"{where} is of another model, or incomplete: it has no {name!r}.")
        if tensor not in followed and tensor in values and _differs(values[tensor], tensor):
            raise ValueError(
                f"{where} has other values for {name!r}, which is frozen in this model. Unfreeze "
                "it, or load that checkpoint into the model before you call objective."
            )
    point = model.joined([values.get(tensor, tensor) for tensor in varying])
    from_loss = sum(parameter.numel() for parameter in task.loss_parameters)
    point[model.size - from_loss : model.size] = model.start[model.size - from_loss :]
    return point


def _differs(saved: Tensor, own: Tensor) -> bool:
    """By more than saving in 16 bits explains. Whole numbers are counters, and may differ."""
    if not own.is_floating_point():
        return False
    return not torch.allclose(saved.to(own), own, rtol=_HALF_PRECISION, atol=1e-6, equal_nan=True)


def _loaded(file: Path) -> Any:
    """Only tensors and plain containers are read, so a file cannot run code."""
    if not file.is_file():
        raise ValueError(f"There is no checkpoint file at {file}.")
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(
            f"{file} is no checkpoint, or holds objects that are not safe to read. Save only "
            "model.state_dict(), or load the file yourself if you trust it."
        ) from error
    except Exception as error:  # A damaged file raises whatever its reader trips over.
        raise ValueError(
            f"{file} cannot be read as a checkpoint. It is damaged, or torch.save did not write "
            f"it ({error!r:.200})."
        ) from error


def _state_dict(checkpoint: Any, where: str) -> dict[str, Tensor]:
    if isinstance(checkpoint, nn.Module):
        checkpoint = checkpoint.state_dict()
    if not isinstance(checkpoint, Mapping):
        raise ValueError(f"{where} must be a state dict, not {type(checkpoint).__name__}.")
    for key in _HOLDERS:
        if isinstance(checkpoint.get(key), Mapping | nn.Module):
            return _state_dict(checkpoint[key], where)
    if not (tensors := _tensors(checkpoint)):
        raise ValueError(f"{where} holds no state dict, only {list(checkpoint)!s:.100}.")
    return tensors


def _tensors(state: Mapping[Any, Any]) -> dict[str, Tensor]:
    named = {str(name).replace(_COMPILED, ""): value for name, value in state.items()}
    return {name: value for name, value in named.items() if isinstance(value, Tensor)}


def _without_prefix(saved: dict[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    prefix = max(_PREFIXES, key=lambda text: sum(text + name in saved for name in own))
    return {name.removeprefix(prefix): value for name, value in saved.items()}
