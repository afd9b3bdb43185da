"""Which of a model's parameters get Muon, and which AdamW."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from torch import Tensor, nn

from ravine import checks
from ravine.torch import private

Choice = str | nn.Module | Tensor
"""Picks parameters: a name, a pattern such as "blocks.*.router", a module or a parameter."""

_CONVOLUTIONS = (
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)
# For modules and bare parameters that are not torch's own, and have only their names to go by.
_TABLE = re.compile(
    r"embed|(^|_)(emb|pos|position|positional|positions|token|tokens|wpe|wte|latents)(_|$)", re.I
)
_VECTOR = re.compile(r"(^|_)(bias|gain|gamma|beta|scale)(_|$)", re.I)
_HEAD = re.compile(r"(.*_)?(head|classifier|logits|readout)|unembed.*", re.I)
_MAYBE_HEAD = re.compile(r"heads|output|(out|output)_layer", re.I)
_CONTAINERS = nn.ModuleList | nn.ModuleDict


class Assignment(NamedTuple):
    name: str
    param: Tensor
    algorithm: str
    reason: str


class Split(tuple[Assignment, ...]):
    """Every parameter, in the model's order. It prints as a table."""

    @property
    def muon(self) -> list[str]:
        return [row.name for row in self if row.algorithm == "muon"]

    @property
    def adamw(self) -> list[str]:
        return [row.name for row in self if row.algorithm == "adamw"]

    def __repr__(self) -> str:
        titles = {"muon": "Muon", "adamw": "AdamW"}
        rows = [
            (name, "×".join(map(str, param.shape)) or "scalar", titles[algorithm], reason)
            for name, param, algorithm, reason in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        counts = {
            title: sum(row.param.numel() for row in self if row.algorithm == algorithm)
            for algorithm, title in titles.items()
        }
        return "\n".join([*lines, "Values: " + ", ".join(f"{t} {n:,}" for t, n in counts.items())])


def muon_split(
    model: nn.Module,
    muon: Choice | Iterable[Choice] = (),
    adamw: Choice | Iterable[Choice] = (),
) -> Split:
    """Hidden matrices and convolutions get Muon, and all else AdamW, unless chosen otherwise."""
    # A tied parameter has several names.
    names: dict[Tensor, list[str]] = {}
    param: Tensor
    for name, param in model.named_parameters(remove_duplicate=False):
        if nn.parameter.is_lazy(param):
            raise ValueError(f"{name} has no shape yet. Run the model once before building Muon.")
        names.setdefault(param, []).append(name)
    if private.flattened_by_fsdp1(names):
        raise ValueError(
            "Muon needs whole matrices, which FSDP1 flattens. Use FSDP2 (fully_shard) or DDP."
        )
    reasons = {param: _why_adamw(model, param, own) for param, own in names.items()}
    for param in _outputs(model, reasons):
        reasons[param] = reasons[param] or "output layer"
    to_muon, to_adamw = _chosen(muon, names, "muon"), _chosen(adamw, names, "adamw")
    rows = []
    for param, (name, *_) in names.items():
        if param in to_muon and param in to_adamw:
            raise ValueError(f"{name} is chosen by both muon= and adamw=.")
        if param in to_muon or param in to_adamw:
            algorithm, reason = "muon" if param in to_muon else "adamw", "chosen"
        else:
            algorithm = "adamw" if reasons[param] else "muon"
            reason = reasons[param] or ("hidden matrix" if param.ndim == 2 else "convolution")
        rows.append(Assignment(name, param, algorithm, reason))
    return Split(rows)


def _owner(model: nn.Module, name: str) -> tuple[nn.Module, str]:
    """The layer that uses a parameter, and its name there. A parametrization adds a level."""
    layer, _, inside = f".{name}".partition(".parametrizations.")
    if not inside:
        layer, _, inside = layer.rpartition(".")
    return model.get_submodule(layer[1:]), inside


def _why_adamw(model: nn.Module, param: Tensor, names: list[str]) -> str:
    """Empty for a matrix or a convolution."""
    owners = [_owner(model, name) for name in names]
    if len({id(layer) for layer, _ in owners}) > 1:
        return "tied"
    layer, name = owners[0]
    kind = type(layer).__name__
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        return "embedding"
    # A layer with one output has a matrix of one row. Any other such parameter is a vector.
    thin = sum(size > 1 for size in param.shape) < 2 and name != "weight"
    if param.ndim < 2 or thin or _VECTOR.search(name):
        return "norm" if "Norm" in kind else "bias" if "bias" in name else "vector"
    if "Norm" in kind and "Linear" not in kind and not isinstance(layer, _CONVOLUTIONS):
        return "norm"
    if _TABLE.search(name) or "Embed" in kind:
        return "embedding"
    if param.ndim > 2 and not (isinstance(layer, _CONVOLUTIONS) or "Conv" in kind):
        return "not a matrix"
    return ""


def _outputs(model: nn.Module, reasons: dict[Tensor, str]) -> list[Tensor]:
    """The last matrix of each module that is named as a head, or else the model's last.

    A layer that is tied to an embedding is the head, whatever its name.
    A model does not say what order it runs in, so "last" is in the order of definition.
    """
    heads: dict[str, Tensor] = {}
    matrices: list[Tensor] = []
    tied = False
    unsure: dict[str, Tensor] = {}
    tables = {layer.weight for layer in model.modules() if isinstance(layer, nn.Embedding)}
    # Look through wrappers, such as DDP and `torch.compile`.
    while not list(model.parameters(recurse=False)) and len(list(model.children())) == 1:
        (model,) = model.children()
    for name, param in model.named_parameters(remove_duplicate=False):
        if param.ndim < 2 or reasons[param] not in ("", "tied"):
            continue
        matrices.append(param)
        tied = tied or (reasons[param] == "tied" and param in tables)
        path = name.split(".")
        for depth, part in enumerate(path):
            if part.isdigit():  # Inside a repeated block, a "head" is one of attention's.
                break
            if _HEAD.fullmatch(part):
                heads[_head_of(model, path, depth)] = param
                break
            if depth == 0 and _MAYBE_HEAD.fullmatch(part):
                unsure[_head_of(model, path, depth)] = param
    if heads or tied:
        return list(heads.values())
    return list(unsure.values()) or matrices[-1:]


def _head_of(model: nn.Module, path: list[str], depth: int) -> str:
    """A list of heads holds several. Any other module is one, however many layers it has."""
    holder = ".".join(path[: depth + 1])
    if depth + 1 < len(path) and isinstance(model.get_submodule(holder), _CONTAINERS):
        return f"{holder}.{path[depth + 1]}"
    return holder


def _chosen(
    choices: Choice | Iterable[Choice], names: dict[Tensor, list[str]], option: str
) -> set[Tensor]:
    """A module or a pattern gives Muon only its matrices, and leaves its biases alone."""
    chosen = set()
    several = isinstance(choices, Iterable) and not isinstance(choices, Choice)
    for choice in choices if several else [choices]:  # type: ignore[union-attr]
        hint = ""
        if isinstance(choice, str):
            found = [
                param
                for param, own in names.items()
                if any(fnmatchcase(n, choice) or fnmatchcase(n, f"{choice}.*") for n in own)
            ]
            hint = checks.suggestion(choice, (name for own in names.values() for name in own))
        elif isinstance(choice, nn.Module | Tensor):
            inside = choice.parameters() if isinstance(choice, nn.Module) else [choice]
            found = [param for param in inside if param in names]
        else:
            raise ValueError(f"{option}= takes names, modules or parameters, not {choice!r:.60}.")
        shown = repr(choice) if isinstance(choice, str) else f"the {type(choice).__name__} given"
        if not found:
            raise ValueError(f"In {option}=, {shown} matches no parameter of the model.{hint}")
        if option == "muon" and not (found := [param for param in found if param.ndim >= 2]):
            raise ValueError(f"In muon=, {shown} holds no matrix, and Muon needs one.")
        chosen.update(found)
    return chosen
