"""Another formula in place of the one on screen.

What the user set stays, and what the lab chose is chosen afresh. A value counts as the user's if
the lab would not have chosen it, so this holds after a reload too.
"""

from typing import Any

from ravine.lab.kinds.formula.reading import slider_names
from ravine.lab.model.methods import labelled
from ravine.lab.model.scenario import Draft, Scenario
from ravine.lab.model.scene import Opener, Scene
from ravine.objectives import BUILT_IN
from ravine.objectives.formula import Formula
from ravine.objectives.formula.parser import parse


def edited(scene: Scene, request: dict[str, Any], opener: Opener) -> Scenario:
    """`request` has the new `objective`, and `parameters` if the user chose the sliders."""
    previous, old, draft = scene.scenario, scene.objective, Draft.read(request)
    assert isinstance(old, Formula)
    was_typed = previous.objective not in BUILT_IN
    if was_typed and draft.objective not in BUILT_IN and draft.parameters is None:
        request["parameters"] = _parameters(old, draft.objective or "")
    opened = opener(request)
    new = opened.objective
    if not isinstance(new, Formula) or opened.scenario.objective in BUILT_IN:
        return opened.scenario

    same_formula = was_typed and old.name == new.name
    lab_defaults = [] if same_formula else _lab_defaults(previous, opener)

    def is_users(field: str) -> bool:
        return all(getattr(previous, field) != getattr(choice, field) for choice in lab_defaults)

    if was_typed:
        if same_formula or previous.start != lab_defaults[0].start:
            start = dict(zip(old.coordinates, scene.problem.given_start, strict=True))
            known = previous.parameters | start
            chosen = zip(new.coordinates, opened.problem.given_start, strict=True)
            request["start"] = [known.get(name, value) for name, value in chosen]
        shown = [old.coordinates[axis] for axis in scene.axes]
        if len(shown) == len(opened.axes) and set(shown) <= set(new.coordinates):
            request["axes"] = [new.coordinates.index(name) for name in shown]
            request["view"] = previous.view if is_users("view") else None
            request["stretch"] = previous.stretch
        opened = opener(request | {"parameters": opened.scenario.parameters})

    fields = dict(opened.scenario)
    for field in filter(is_users, ("lr", "momentum", "steps")):
        fields[field] = getattr(previous, field)
    fields["updates"] = fields["steps"]
    if previous.updates < previous.steps:
        fields["updates"] = min(previous.updates, fields["steps"])
    # A method's own setting is the lab's to choose only if it stands as the lab left it.
    untouched = set()
    for default in lab_defaults:
        untouched |= {
            key for key in previous.methods if default.own.get(key) == previous.own.get(key)
        }
    fields["own"] = {key: own for key, own in previous.own.items() if key not in untouched}
    fields["own"] |= {key: own for key, own in opened.scenario.own.items() if key in untouched}
    return Scenario.read(fields)


def _parameters(old: Formula, text: str) -> dict[str, float]:
    """A name keeps its slider and its value, or stays a coordinate, until the heading changes."""
    parsed = parse(text, old.parameters)
    names = slider_names(parsed)
    if parsed.declared == old.symbolic.parsed.declared:
        names = [*parsed.parameters, *(name for name in names if name not in old.coordinates)]
    if set(parsed.coordinates) <= set(names):
        names = slider_names(parsed)
    return {name: float(old.parameters.get(name, 1)) for name in names}


def _lab_defaults(previous: Scenario, opener: Opener) -> list[Scenario]:
    """What the lab chooses for the old loss: as it opened, and with its start as it now is."""
    loss = previous.model_dump(include={"objective", "methods", "rules"})
    loss["own"] = labelled(previous.own) or None
    sliders = None if previous.objective in BUILT_IN else dict.fromkeys(previous.parameters, 1)
    moved = previous.model_dump(include={"parameters", "start", "axes"})
    return [opener(loss | {"parameters": sliders}).scenario, opener(loss | moved).scenario]
