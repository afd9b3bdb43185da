"""Completes a partial scenario, from its lesson, the loss's preset or the curvature."""

import re
from collections.abc import Mapping
from typing import Any

from ravine import rules
from ravine.engine.methods import default_lr, default_momentum
from ravine.engine.problem import Problem, pose
from ravine.lab import framing
from ravine.lab.lessons import BUILT_IN_COURSE, Course
from ravine.lab.losses import PYTHON_PREFIX, Losses
from ravine.lab.scenario import MAX_STEPS, Draft, Scenario, Setting, check_axes
from ravine.lab.views import tables
from ravine.objectives import BUILT_IN, Formula
from ravine.objectives.formula.parser import Parsed

_LOOKS_LIKE_A_COORDINATE = re.compile(r"[xyzuvwθφ]\d*")


def complete(
    partial: Mapping[str, Any], losses: Losses, course: Course = BUILT_IN_COURSE
) -> Scenario:
    given = {name: value for name, value in partial.items() if value is not None}
    draft = _within_lesson(Draft.read(given), course)
    if draft.table:
        draft = tables.completed(draft, losses.table(draft.table))
    elif draft.objective and not draft.objective.startswith(PYTHON_PREFIX):
        draft = _with_formula(draft, losses)

    problem = pose(losses.of(draft), start=draft.start, steps=draft.steps)
    steps = draft.steps or min(max(problem.steps, draft.updates or 1), MAX_STEPS)
    axes = draft.axes or [0, 1][: problem.dimension]
    check_axes(axes, problem.dimension)
    heavy_ball = rules.get("heavy-ball")
    defaults = {
        "start": problem.start,
        "parameters": {},
        "lr": float(default_lr(problem, heavy_ball)),
        "momentum": float(default_momentum(problem, heavy_ball)),
        "own": _own_settings(draft, problem),
        "steps": steps,
        "updates": steps,
        "axes": axes,
        "view": draft.view or framing.view(problem, axes),
    }
    return Scenario.read(defaults | draft.model_dump(exclude_none=True))


def _within_lesson(draft: Draft, course: Course) -> Draft:
    """A lesson's preset holds for its own loss. Any other loss is free exploration."""
    given = draft.model_dump(exclude_unset=True)
    free = "table" if draft.table else "explore"
    lesson = course.get(draft.lesson or (free if draft.table or draft.objective else course.home))
    if (settings := lesson.preset_for(draft)) is None:
        return Draft.read(given | {"lesson": free})
    preset, merged = Draft.read(settings), settings | given | {"lesson": lesson.name}
    if preset.parameters and draft.parameters is not None:
        merged["parameters"] = preset.parameters | draft.parameters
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


def _own_settings(draft: Draft, problem: Problem) -> dict[str, Setting]:
    """The methods whose default step size is not the one that the sliders share."""
    if draft.lr is not None:
        return {}
    shared = default_lr(problem, rules.get("heavy-ball"))
    own = {}
    for rule in map(rules.get, draft.methods):
        lr, momentum = default_lr(problem, rule), default_momentum(problem, rule)
        if rule.adaptive or lr != shared:
            momentum = momentum if draft.momentum is None or rule.adaptive else draft.momentum
            own[rule.name] = Setting(lr=float(lr), momentum=float(momentum))
    return own
