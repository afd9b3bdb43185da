"""Completes a partial scenario, from its lesson, the loss's preset or the curvature."""

import re
from collections.abc import Mapping
from typing import Any

from ravine import rules
from ravine.engine.methods import default_lr, default_momentum, suited_to
from ravine.engine.problem import Problem, ProblemOptions, pose
from ravine.lab import framing, methods, networks
from ravine.lab.given import is_given
from ravine.lab.lessons import BUILT_IN_COURSE, Course
from ravine.lab.losses import Losses
from ravine.lab.scenario import MAX_STEPS, NETWORK, Draft, Scenario, check_axes
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.objectives import BUILT_IN, Formula
from ravine.objectives.formula.parser import Parsed
from ravine.rules import Rule

_LOOKS_LIKE_A_COORDINATE = re.compile(r"[xyzuvwθφ]\d*")


def complete(
    partial: Mapping[str, Any], losses: Losses, course: Course = BUILT_IN_COURSE
) -> Scenario:
    given = {name: value for name, value in partial.items() if value is not None}
    draft = _with_known_keys(_within_lesson(Draft.read(given), course))
    if draft.table or draft.objective != NETWORK:
        draft = draft.model_copy(update={"network": None})
    if draft.table:
        draft = tables.completed(draft, losses.table(draft.table))
    elif draft.objective == NETWORK:
        draft = networks.completed(draft)
    elif draft.objective and not is_given(draft.objective):
        draft = _with_formula(draft, losses)

    where: ProblemOptions = (
        {"batch_size": draft.batch_size} if draft.network else {"start": draft.start}
    )
    problem = pose(losses.of(draft), **where | {"steps": draft.steps})
    steps = draft.steps or min(max(problem.steps, draft.updates or 1), MAX_STEPS)
    axes = draft.axes or [0, 1][: problem.dimension]
    check_axes(axes, problem.dimension)
    heavy_ball = rules.get("heavy-ball")
    defaults = {
        "start": problem.start,
        "parameters": {},
        "lr": float(default_lr(problem, heavy_ball)) if draft.lr is None else draft.lr,
        "momentum": float(default_momentum(problem, heavy_ball)),
        "steps": steps,
        "updates": steps,
        "axes": axes,
        "notation": course.notation,
        "view": draft.view or framing.view(problem, axes),
    }
    own = dict(draft.own or {})
    # An empty `own` says that all share one setting.
    if draft.lr is None and draft.own != {} and not (draft.table or draft.tuned):
        for key in draft.methods:
            rule = methods.rule_of(key, own, losses.given)
            if chosen := unshared(rule, problem, draft.momentum is not None) | own.get(key, {}):
                own[key] = chosen
    scenario = Scenario.read(defaults | draft.model_dump(exclude_none=True) | {"own": own})
    for entry in Scene(scenario, problem.objective, given=losses.given).methods.values():
        if scenario.table and any(map(methods.is_schedule, entry.settings.values())):
            raise ValueError(f"A race on a table takes no schedule. Give {entry.label} numbers.")
        suited_to(problem.objective, entry.rule)
        methods.check(entry, scenario.start, scenario.steps)
    return scenario


def _with_known_keys(draft: Draft) -> Draft:
    """Whatever is not a label is a built-in rule, under the name that Ravine has for it."""
    labels = methods.labelled(draft.own or {})

    def known(key: str) -> str:
        return key if key in labels else rules.get(key).name

    fields = draft.model_dump(exclude_unset=True)
    if "methods" in fields:
        fields["methods"] = [*map(known, draft.methods)]
    return Draft.read(fields | {"own": draft.own and {known(k): v for k, v in draft.own.items()}})


def _within_lesson(draft: Draft, course: Course) -> Draft:
    """A lesson's preset holds for its own loss. Any other loss is free exploration."""
    given = draft.model_dump(exclude_unset=True)
    free = "table" if draft.table else "explore"
    lesson = course.get(draft.lesson or (free if draft.table or draft.objective else course.home))
    if (settings := lesson.preset_for(draft)) is None:
        return Draft.read(given | {"lesson": free})
    preset = Draft.read(settings)
    merged: dict[str, Any] = preset.model_dump(exclude_unset=True) | given | {"lesson": lesson.name}
    if preset.own and draft.own is not None:
        merged["own"] = methods.with_labels(draft.own, preset.own, merged.get("methods", []))
    if preset.parameters and draft.parameters is not None:
        merged["parameters"] = preset.parameters | draft.parameters
    if preset.network and draft.network:
        merged["network"] = preset.network.model_dump() | given["network"]
    if draft.steps is None and preset.steps and draft.updates:
        merged["steps"] = max(preset.steps, draft.updates)
    return Draft.read(merged)


def _with_formula(draft: Draft, losses: Losses) -> Draft:
    """A typed formula gets sliders and a start, unless they are given."""
    formula = losses.of(draft)
    assert isinstance(formula, Formula)
    text, start = formula.name, draft.start
    if text not in BUILT_IN:
        text = formula.text.strip()
        sliders = slider_names(formula.symbolic.parsed)
        left = len(formula.coordinates) - len(sliders)
        if draft.parameters is None and len(start or ()) in (0, left):
            formula = Formula(text, dict.fromkeys(sliders, 1))
        start = start or framing.start(formula)
    parameters = {name: float(value) for name, value in formula.parameters.items()}
    return draft.model_copy(update={"objective": text, "parameters": parameters, "start": start})


def slider_names(parsed: Parsed) -> list[str]:
    """A heading such as L(w, b) = lists the coordinates. Without one, x, y and their like are."""
    names = [*parsed.coordinates, *parsed.parameters]
    moving = parsed.declared or [name for name in names if _LOOKS_LIKE_A_COORDINATE.fullmatch(name)]
    return [name for name in names if moving and name not in moving]


def unshared(rule: Rule, problem: Problem, momentum_given: bool = False) -> dict[str, float]:
    """The rule's default settings, where they are not the ones that the sliders open with."""
    usual, own = rules.get("heavy-ball"), {}
    if (lr := default_lr(problem, rule)) != default_lr(problem, usual) or rule.adaptive:
        own["lr"] = float(lr)
    momentum = default_momentum(problem, rule)
    apart = not momentum_given and momentum != default_momentum(problem, usual)
    if rule.uses_momentum and (rule.adaptive or apart):
        own["momentum"] = float(momentum)
    return own
