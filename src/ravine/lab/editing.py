"""An edit of the formula: what the user set stays, and what the lab chose is chosen afresh.

A value counts as the user's if the lab would not have chosen it, so this holds after a reload too.
"""

from collections.abc import Mapping
from typing import Any

from ravine.lab.losses import Losses
from ravine.lab.opening import complete, slider_names
from ravine.lab.scenario import Draft, Scenario
from ravine.objectives import BUILT_IN, Formula
from ravine.objectives.formula.parser import parse

_ANY_LOSS = {"lesson", "methods", "noise", "seed", "parts", "torch", "surface", "camera"}


def edited(previous: Scenario, changes: Mapping[str, Any], losses: Losses) -> Scenario:
    """`changes` has the new `objective`, and `parameters` if the user chose the sliders."""
    request = previous.model_dump(include=_ANY_LOSS) | dict(changes)
    old, draft = losses.of(previous), Draft.read(request)
    if not isinstance(old, Formula):
        return complete(request, losses)
    typed = previous.objective not in BUILT_IN
    if typed and draft.objective not in BUILT_IN and draft.parameters is None:
        request["parameters"] = _parameters(old, draft.objective or "")
    opened = complete(request, losses)
    new = losses.of(opened)
    if opened.objective in BUILT_IN:
        return opened

    choices = [] if typed and old.name == new.name else _choices(previous, losses)

    def is_set(field: str) -> bool:
        return all(getattr(previous, field) != getattr(choice, field) for choice in choices)

    kept = {field: getattr(previous, field) for field in ("lr", "momentum", "steps")}
    kept = {field: value for field, value in kept.items() if is_set(field)}
    if typed:
        if not choices or previous.start != choices[0].start:
            known = previous.parameters | dict(zip(old.coordinates, previous.start, strict=True))
            request["start"] = list(map(known.get, new.coordinates, opened.start))
        shown = [old.coordinates[axis] for axis in previous.axes]
        if len(shown) == len(opened.axes) and set(shown) <= set(new.coordinates):
            request["axes"] = [new.coordinates.index(name) for name in shown]
            request["view"] = previous.view if is_set("view") else None
        opened = complete(request | {"parameters": opened.parameters}, losses)

    steps = kept.get("steps", opened.steps)
    kept["updates"] = min(previous.updates, steps) if previous.updates < previous.steps else steps
    # A method's own setting is the lab's to choose only if it stands as the lab left it.
    chosen = {m for m in previous.methods for c in choices if c.own.get(m) == previous.own.get(m)}
    kept["own"] = {m: setting for m, setting in previous.own.items() if m not in chosen}
    kept["own"] |= {m: setting for m, setting in opened.own.items() if m in chosen}
    return Scenario.read(dict(opened) | kept)


def _parameters(old: Formula, text: str) -> dict[str, float]:
    """A name keeps its slider and its value, or stays a coordinate, until the heading changes."""
    parsed = parse(text, old.parameters)
    names = slider_names(parsed)
    if parsed.declared == old.symbolic.parsed.declared:
        names = [*parsed.parameters, *(name for name in names if name not in old.coordinates)]
    if set(parsed.coordinates) <= set(names):
        names = slider_names(parsed)
    return {name: float(old.parameters.get(name, 1)) for name in names}


def _choices(previous: Scenario, losses: Losses) -> list[Scenario]:
    """What the lab chooses for the old loss: as it opened, and with its start as it now is."""
    loss = previous.model_dump(include={"objective", "methods"})
    sliders = None if previous.objective in BUILT_IN else dict.fromkeys(previous.parameters, 1)
    moved = previous.model_dump(include={"parameters", "start", "axes"})
    return [complete(loss | {"parameters": sliders}, losses), complete(loss | moved, losses)]
