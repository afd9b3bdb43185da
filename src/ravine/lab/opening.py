"""Completes a partial scenario, from its lesson, the loss's preset or the curvature."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ravine import rules
from ravine.engine import schedule
from ravine.engine.problem import Problem, pose
from ravine.lab import lessons
from ravine.lab.losses import PYTHON_PREFIX, Losses
from ravine.lab.scenario import MAX_STEPS, Draft, Scenario, Setting, check_axes
from ravine.lab.views import tables
from ravine.objectives import BUILT_IN, Formula

Range = tuple[float, float]

_LOOKS_LIKE_A_COORDINATE = re.compile(r"[xyzuvwθφ]\d*")


def complete(partial: Mapping[str, Any], losses: Losses) -> Scenario:
    """`partial` may hold a `previous` scenario: the one whose formula is being edited."""
    given = {name: value for name, value in partial.items() if value is not None}
    previous = Scenario.read(given.pop("previous")) if "previous" in given else None
    draft = _within_lesson(Draft.read(given))
    if draft.table:
        draft = tables.completed(draft, losses.table(draft.table))
    elif draft.objective and not draft.objective.startswith(PYTHON_PREFIX):
        draft = _with_parameters(draft, previous, losses)

    problem = pose(losses.of(draft), start=draft.start, steps=draft.steps)
    steps = draft.steps or min(max(problem.steps, draft.updates or 1), MAX_STEPS)
    axes = draft.axes or [0, 1][: problem.dimension]
    check_axes(axes, problem.dimension)
    heavy_ball = rules.get("heavy-ball")
    defaults = {
        "start": problem.start,
        "parameters": {},
        "lr": float(schedule.default_lr(problem, heavy_ball)),
        "momentum": float(schedule.default_momentum(problem, heavy_ball)),
        "own": _own_settings(draft, problem),
        "steps": steps,
        "updates": steps,
        "axes": axes,
        "view": draft.view or _view(problem, axes),
    }
    return Scenario.read(defaults | draft.model_dump(exclude_none=True))


def _within_lesson(draft: Draft) -> Draft:
    """A lesson's preset holds for its own loss. Any other loss is free exploration."""
    given = draft.model_dump(exclude_unset=True)
    free = "table" if draft.table else "explore"
    lesson = lessons.get(draft.lesson or (free if draft.table or draft.objective else "lookahead"))
    preset = Draft.read(lesson.scenario)
    if (draft.table or draft.objective) not in (None, preset.table or preset.objective):
        return Draft.read(given | {"lesson": free})
    merged = lesson.scenario | given | {"lesson": lesson.name}
    if preset.parameters and draft.parameters is not None:
        merged["parameters"] = preset.parameters | draft.parameters
    if draft.steps is None and preset.steps and draft.updates:
        merged["steps"] = max(preset.steps, draft.updates)
    return Draft.read(merged)


def _with_parameters(draft: Draft, previous: Scenario | None, losses: Losses) -> Draft:
    """In a typed formula, the names that do not look like coordinates get sliders."""
    formula = losses.of(draft)
    assert isinstance(formula, Formula)
    built_in = formula.name in BUILT_IN
    text, start = formula.name if built_in else formula.text.strip(), draft.start
    if built_in or (previous and previous.objective in BUILT_IN):
        previous = None  # Nothing was edited: one loss took another's place.
    if draft.parameters is None and not built_in:
        others = [n for n in formula.coordinates if not _LOOKS_LIKE_A_COORDINATE.fullmatch(n)]
        left = len(formula.coordinates) - len(others)
        if left and len(start or ()) in (0, left):
            kept = previous.parameters if previous else {}
            formula = Formula(text, {name: kept.get(name, 1) for name in others})
    if previous and losses.of(previous).coordinates == formula.coordinates:
        start = previous.start
    parameters = {name: float(value) for name, value in formula.parameters.items()}
    return draft.model_copy(update={"objective": text, "parameters": parameters, "start": start})


def _own_settings(draft: Draft, problem: Problem) -> dict[str, Setting]:
    """The methods whose default step size is not the one that the sliders share."""
    if draft.lr is not None:
        return {}
    shared = schedule.default_lr(problem, rules.get("heavy-ball"))
    own = {}
    for rule in map(rules.get, draft.methods):
        lr, momentum = schedule.default_lr(problem, rule), schedule.default_momentum(problem, rule)
        if rule.adaptive or lr != shared:
            momentum = momentum if draft.momentum is None or rule.adaptive else draft.momentum
            own[rule.name] = Setting(lr=float(lr), momentum=float(momentum))
    return own


def _view(problem: Problem, axes: list[int]) -> tuple[Range, Range]:
    ranges = [_range(problem, axis) for axis in axes]
    if len(ranges) == 2:
        return ranges[0], ranges[1]
    values = problem.objective.values(np.linspace(*ranges[0], 200)[None])
    values = values[np.abs(values) < 1e100]
    if not values.size:
        return ranges[0], (-1, 1)
    # Quantiles, so that a pole does not flatten the rest of the curve.
    low, high = np.quantile(values, [0.02, 0.95])
    if problem.minimum:
        low = min(low, problem.minimum.loss)
    if abs(problem.first_loss) < 1e100:
        low, high = min(low, problem.first_loss), max(high, problem.first_loss)
    span = high - low or max(1, abs(high))
    return ranges[0], _tidy(low - 0.12 * span, high + 0.18 * span)


def _range(problem: Problem, axis: int) -> Range:
    start, view = problem.start[axis], problem.objective.preset.view
    if view and view[axis][0] <= start <= view[axis][1]:
        return _tidy(*view[axis])
    goal = problem.minimum.position if problem.minimum else 0 * problem.start
    farthest = np.abs(goal - problem.start).max() or 1
    reach = max(1.5 * abs(goal[axis] - start), 0.75 * farthest, 1e-6 * abs(start))
    low, high = goal[axis] - reach, goal[axis] + reach
    # A formula starts at 1 by default. A minimum right beside that must not hide its other dips.
    if 0.5 <= np.abs(problem.start).max() <= 2 and farthest < 1:
        low, high = min(low, -2), max(high, 2)
    return _tidy(low, high)


def _tidy(low: float, high: float) -> Range:
    decimals = 3 - int(np.floor(np.log10(np.clip(high - low, 1e-300, 1e300))))
    return round(float(low), decimals), round(float(high), decimals)
