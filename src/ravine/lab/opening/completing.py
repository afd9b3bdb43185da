"""Completes a partial scenario, from its lesson, the loss's preset or the curvature."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ravine import rules
from ravine.engine.methods import default_lr, default_momentum
from ravine.engine.problem import Problem, make_problem
from ravine.lab.kinds.listed import KINDS, expand_shorthand, kind_of
from ravine.lab.lessons import BUILT_IN_COURSE, LESSONS, Course
from ravine.lab.model import methods, texts
from ravine.lab.model.attachments import Attachments, is_attached
from ravine.lab.model.scenario import MAX_STEPS, Draft, Scenario, check_axes
from ravine.lab.model.scene import Scene
from ravine.lab.opening import framing

_MERGED_BY_KEY = ("parameters", "network")
"""Of these fields, what a link leaves out still comes from its lesson."""


def opened(
    partial: Mapping[str, Any], attachments: Attachments, course: Course = BUILT_IN_COURSE
) -> Scene:
    """The scene of the whole scenario."""
    fields = expand_shorthand({name: value for name, value in partial.items() if value is not None})
    asked = _migrated(Draft.read(fields), course)
    draft = _with_known_keys(_within_lesson(asked, course))
    given = asked.model_fields_set if asked.rules else draft.model_fields_set
    kind = kind_of(draft)
    foreign = [field for other in KINDS if other is not kind for field in other.kind_fields]
    draft = kind.with_defaults(draft.model_copy(update=dict.fromkeys(foreign)), attachments)
    draft = _following(draft, course)
    if "methods" not in given:
        draft = _racing_its_rules(draft)

    loss = kind.loss(draft, attachments)
    if not loss.shows_coordinates and loss.draws_start:
        draft = draft.model_copy(update={"start": None})
    problem = make_problem(loss, **kind.options_of(draft, loss))
    steps = draft.steps or min(max(problem.steps, draft.updates or 1), MAX_STEPS)

    fields = {
        "objective": None,
        "parameters": {},
        "start": problem.start if loss.shows_coordinates else None,
        "steps": steps,
        "updates": steps,
        "notation": course.notation,
        "lr": None,
        "momentum": None,
        "own": {},
    }
    fields |= draft.model_dump(exclude_none=True) | _frame(draft, problem)
    if not kind.tunes_each_method:
        fields |= _settings(draft, problem, attachments)
    scene = kind(Scenario.read(fields), attachments)
    scene.check()
    return scene


def _racing_its_rules(draft: Draft) -> Draft:
    """Rules that come with no `methods` join the usual ones."""
    racing = {methods.source_of(key, draft.own or {}) for key in draft.methods}
    idle = [name for name in texts.by_name(draft.rules) if name not in racing]
    return draft.model_copy(update={"methods": [*draft.methods, *idle]})


def _following(draft: Draft, course: Course) -> Draft:
    """With the steps and the view that its lesson has for these parameters, unless given."""
    follow = course.get(draft.lesson or course.home).follow
    followed: dict[str, Any] = {}
    with suppress(ValueError):  # Where the formulas fail, the usual defaults serve.
        followed = follow.fields(draft.parameters or {}) if follow else {}
    if "steps" in followed:
        followed["steps"] = max(followed["steps"], draft.updates or 0)
    unset = {name: value for name, value in followed.items() if getattr(draft, name) is None}
    return draft.model_copy(update=unset)


def _frame(draft: Draft, problem: Problem) -> dict[str, object]:
    if not problem.objective.shows_coordinates:
        return {"axes": None, "view": None}
    axes = draft.axes or [0, 1][: problem.dimension]
    check_axes(axes, problem.dimension)
    return {"axes": axes, "view": draft.view or framing.view(problem, axes)}


def _settings(draft: Draft, problem: Problem, attachments: Attachments) -> dict[str, object]:
    """The sliders open with heavy ball's defaults. A method that needs others gets its own."""
    heavy_ball = rules.get("heavy-ball")
    lr, momentum, own = draft.lr, draft.momentum, dict(draft.own or {})
    # An empty `own` says that all share one setting.
    if lr is None and draft.own != {} and not draft.tuned:
        written = texts.by_name(draft.rules)
        for key in draft.methods:
            rule = methods.rule_of(key, own, written, attachments)
            if chosen := methods.unshared(rule, problem, momentum is not None) | own.get(key, {}):
                own[key] = chosen
    if lr is None:
        lr = float(default_lr(problem, heavy_ball))
    if momentum is None:
        momentum = float(default_momentum(problem, heavy_ball))
    return {"lr": lr, "momentum": momentum, "own": own}


def _with_known_keys(draft: Draft) -> Draft:
    """Whatever is not a label is a rule, under the name that Ravine or its text has for it."""
    labels, written = methods.labelled(draft.own or {}), texts.by_name(draft.rules)

    def known(key: str) -> str:
        return key if key in labels else texts.rule_named(key, written).name

    fields = draft.model_dump(exclude_unset=True)
    if "methods" in fields:
        fields["methods"] = [*map(known, draft.methods)]
    for key, settings in labels.items():
        if not is_attached(settings["method"]):
            fields["own"][key]["method"] = texts.rule_named(settings["method"], written).name
    own = draft.own and {known(key): settings for key, settings in fields["own"].items()}
    return Draft.read(fields | {"own": own})


def _migrated(draft: Draft, course: Course) -> Draft:
    """Links from the first release call the steepness in Terminal velocity g, not s."""
    name = "terminal-velocity"
    if draft.lesson != name or draft.objective not in (None, "-g*x"):
        return draft
    if course.get(name) != LESSONS[name]:
        return draft
    renamed: dict[str, object] = {"objective": LESSONS[name].scenario["objective"]}
    if draft.parameters:
        renamed["parameters"] = {"s" if k == "g" else k: v for k, v in draft.parameters.items()}
    return draft.model_copy(update=renamed)


def _within_lesson(draft: Draft, course: Course) -> Draft:
    """A lesson's preset holds for its own loss. Any other loss is free exploration."""
    asked = draft.model_dump(exclude_unset=True)
    free = kind_of(draft).free_lesson
    lesson = course.get(draft.lesson or (free if draft.loss else course.home))
    if (settings := lesson.preset_for(draft)) is None:
        return Draft.read(asked | {"lesson": free})
    preset = Draft.read(settings)
    from_lesson = preset.model_dump(exclude_unset=True)
    merged: dict[str, Any] = from_lesson | asked | {"lesson": lesson.name}
    if preset.own and draft.own is not None:
        merged["own"] = methods.with_labels(draft.own, preset.own, merged.get("methods", []))
    if preset.rules and "rules" in asked:
        merged["rules"] = [*_still_raced(preset.rules, Draft.read(merged)), *draft.rules]
    for field in _MERGED_BY_KEY:
        if from_lesson.get(field) and field in asked:
            merged[field] = from_lesson[field] | asked[field]
    if draft.steps is None and preset.steps and draft.updates:
        merged["steps"] = max(preset.steps, draft.updates)
    return Draft.read(merged)


def _still_raced(rules_of_lesson: list[str], draft: Draft) -> list[str]:
    """Those of a lesson's rules that the draft runs, and has no text of its own for."""
    racing = {methods.source_of(key, draft.own or {}) for key in draft.methods}
    lacking = racing - texts.by_name(draft.rules).keys()
    return [text for text in rules_of_lesson if texts.read(text).name in lacking]
