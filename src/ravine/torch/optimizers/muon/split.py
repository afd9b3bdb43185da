"""Which of a model's parameters get Muon, and which AdamW."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from torch import Tensor, nn

from ravine import checks
from ravine.torch import private

Choice = str | nn.Module | Tensor
"""Picks parameters: a name, a pattern such as "blocks.*.router", a module or a parameter."""

# For modules and bare parameters that are not torch's own, and have only their names to go by.
_TABLE = re.compile(
    r"embed|(^|_)(emb|pos|position|positional|positions|token|tokens|wpe|wte|latents)(_|$)", re.I
)
_VECTOR = re.compile(r"(^|_)(bias|gain|gamma|beta|scale|log)(_|$)", re.I)
_HEAD = re.compile(r"(.*_)?(head|classifier|logits|readout)|unembed.*", re.I)
_MAYBE_HEAD = re.compile(r"heads|output|(out|output)_layer|fc_out|actor|critic", re.I)
# torch's layers that give hidden states, wherever they are defined and whatever they are named.
_BODIES = (
    nn.RNNBase,
    nn.RNNCellBase,
    nn.MultiheadAttention,
    nn.TransformerEncoderLayer,
    nn.TransformerDecoderLayer,
)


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
    layers = _layers(model)
    reasons = {param: _why_adamw(layers, param, own) for param, own in names.items()}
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


def _layers(model: nn.Module) -> dict[str, nn.Module]:
    return dict(model.named_modules(remove_duplicate=False))


def _kind(layer: nn.Module) -> str:
    """The names of its class and of torch's that it extends. TorchScript keeps only a name."""
    bases = [cls.__name__ for cls in type(layer).__mro__ if cls.__module__.startswith("torch.nn")]
    return " ".join([getattr(layer, "original_name", type(layer).__name__), *bases])


def _owner(layers: dict[str, nn.Module], name: str) -> tuple[nn.Module, str]:
    """The layer that uses a parameter, and its name there. A parametrization adds a level."""
    path, _, inside = f".{name}".partition(".parametrizations.")
    if not inside:
        path, _, inside = path.rpartition(".")
    return layers[path[1:]], inside


def _why_adamw(layers: dict[str, nn.Module], param: Tensor, names: list[str]) -> str:
    """Empty for a matrix or a convolution."""
    owners = [_owner(layers, name) for name in names]
    if len({id(layer) for layer, _ in owners}) > 1:
        return "tied"
    layer, name = owners[0]
    kind = _kind(layer)
    if _is_vector(param, name) or ("Norm" in kind and not re.search("Linear|Conv", kind)):
        return "norm" if "Norm" in kind else "bias" if "bias" in name else "vector"
    if "Embed" in kind or _TABLE.search(name):
        return "embedding"
    return "not a matrix" if param.ndim > 2 and "Conv" not in kind else ""


def _is_vector(param: Tensor, name: str) -> bool:
    if param.ndim < 2 or _VECTOR.search(name):
        return True
    # A layer with one input or one output still has a matrix.
    one_output = name.startswith("weight") and len(param) == 1 < param.numel()
    return sum(size > 1 for size in param.shape) < 2 and not (name == "weight" or one_output)


def _outputs(model: nn.Module, reasons: dict[Tensor, str]) -> list[Tensor]:
    """The last matrix of each module that is named as a head, or else the model's last.

    A layer that is tied to an embedding is a head, whatever its name. A model does not say what
    order it runs in, so "last" is in the order of definition.
    """
    # Look through wrappers, such as DDP and `torch.compile`.
    while not list(model.parameters(recurse=False)) and len(list(model.children())) == 1:
        (model,) = model.children()
    layers = _layers(model)
    bodies = [layer for layer in layers.values() if isinstance(layer, _BODIES)]
    hidden = {param for layer in bodies for param in layer.parameters()}
    matrices: dict[str, Tensor] = {
        name: param
        for name, param in model.named_parameters(remove_duplicate=False)
        if param.ndim >= 2 and reasons[param] in ("", "tied") and param not in hidden
    }
    in_table = {name: "Embed" in _kind(_owner(layers, name)[0]) for name in matrices}
    tables = {param for name, param in matrices.items() if in_table[name]}
    tied = any(param in tables and not in_table[name] for name, param in matrices.items())

    def named(pattern: re.Pattern[str], depth: int | None) -> list[Tensor]:
        heads = {_head(layers, name, pattern, depth): param for name, param in matrices.items()}
        return [param for head, param in heads.items() if head]

    heads = named(_HEAD, None)
    return heads if heads or tied else named(_MAYBE_HEAD, 1) or list(matrices.values())[-1:]


def _head(
    layers: dict[str, nn.Module], name: str, pattern: re.Pattern[str], depth: int | None
) -> str:
    """The head that a parameter is part of, if any. A list or a dictionary holds several."""
    path = name.split(".")
    # Inside a numbered block, a "head" is one of attention's.
    for length, part in enumerate(takewhile(lambda part: not part.isdigit(), path[:depth]), 1):
        if pattern.fullmatch(part):
            several = isinstance(layers.get(".".join(path[:length])), nn.ModuleList | nn.ModuleDict)
            return ".".join(path[: length + several])
    return ""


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
