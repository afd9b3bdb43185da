"""Whether a student's rule is the one that was asked for, and if not, where the two part."""

import ast
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ravine import rules
from ravine.engine.problem import Problem
from ravine.lab.homework import trials
from ravine.lab.homework.effort import Effort
from ravine.lab.homework.slips import name_of, slips
from ravine.lab.homework.trials import Path, Trial
from ravine.lab.homework.verdict import Verdict, right, wrong
from ravine.objectives.objective import Floats
from ravine.rules import RULES, Rule
from ravine.rules.text.definition import parsed
from ravine.wording import typeset_formula, typeset_number

WORK_IN_UPDATE, SPARE_WORK = 300, 3_000
_PLAIN_TO_SEE = 1e-3
_MOST_COORDINATES_SHOWN = 5
_LARGEST_GUARD = 1e-6


class Attempt(NamedTuple):
    """Both rules on one trial."""

    trial: Trial
    settings: dict[str, Any]
    path: Path
    models_path: Path

    @property
    def agrees(self) -> bool:
        return self.path.equals(self.models_path)


def check(rule: Rule, model: Rule, on_screen: list[Trial]) -> Verdict:
    """A mistake that stops the rule from running raises ValueError."""
    attempts = _attempts(rule, model, [*on_screen, *trials.elsewhere()])
    failed = [attempt for attempt in attempts if not attempt.agrees]
    if not failed or _differ_only_in_guards(rule, model, attempts):
        theirs = name_of(model) if model.built_in else "the rule that was asked for"
        return right(
            f"Right. Yours takes the same path as {theirs}, on other losses and settings too."
        )
    slip = _known_slip(rule, model, attempts)
    if not slip and (cause := _unfollowed_settings(rule, model, attempts)):
        return wrong(cause)  # Where the paths part, perhaps in the tenth digit, would only hide it.
    visible = [one for one in failed if one.path.differs_from(one.models_path, _PLAIN_TO_SEE).any()]
    shown = (visible or failed)[0]
    sentences = [_parting(shown, rule, model), slip or _remark(rule, model, attempts[-1])]
    if not shown.trial.is_on_screen:
        sentences.insert(0, _setting_of(shown))
        if on_screen and attempts[0].agrees:
            sentences.insert(0, "It is right on this loss at these settings, but not on all.")
    return wrong(" ".join(filter(None, sentences)))


def try_out(rule: Rule, on_screen: list[Trial]) -> None:
    """Raises what `check` would, with no model to give away."""
    chosen = [*on_screen, *trials.elsewhere()]
    effort = Effort(SPARE_WORK, WORK_IN_UPDATE)
    for trial in chosen:
        settings, _ = trials.settings_for(trial, rule, RULES["heavy-ball"])
        trials.path_of(rule, settings, trial.problem, effort)


def can_be_compared(model: Rule) -> bool:
    """Whether its path is certain for long enough to show what it carries between updates."""
    attempts = _attempts(model, model, trials.elsewhere())
    return max(len(attempt.models_path.positions) for attempt in attempts) > 3


def _attempts(rule: Rule, model: Rule, chosen: list[Trial]) -> list[Attempt]:
    effort = Effort(SPARE_WORK, WORK_IN_UPDATE)
    return [
        _attempt(rule, model, trial, *trials.settings_for(trial, rule, model), effort)
        for trial in chosen
    ]


def _attempt(
    rule: Rule,
    model: Rule,
    trial: Trial,
    own: dict[str, Any],
    models: dict[str, Any],
    effort: Effort,
) -> Attempt:
    models_path = _known_path(model, tuple(models.items()), trial.problem)
    return Attempt(trial, own, trials.path_of(rule, own, trial.problem, effort), models_path)


def _differ_only_in_guards(rule: Rule, model: Rule, attempts: list[Attempt]) -> bool:
    """No student can guess the 1e-12 that keeps a teacher's rule from dividing by 0.

    As a setting, such as Adam's eps, a tiny number is part of the method.
    """
    if model.built_in or any(map(_is_guard, model.extra_settings.values())):
        return False
    again = _attempts(_unguarded(rule), _unguarded(model), [one.trial for one in attempts])
    return all(attempt.agrees for attempt in again)


def _is_guard(value: object) -> bool:
    return isinstance(value, float) and 0 < value <= _LARGEST_GUARD


def _unguarded(rule: Rule) -> Rule:
    """With guards so small that they change nothing else."""
    tree = parsed(rule.text or "")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and _is_guard(node.value):
            node.value = 1e-100
    return rules.rule(ast.unparse(tree))


@lru_cache(maxsize=1024)
def _known_path(rule: Rule, settings: tuple[tuple[str, Any], ...], problem: Problem) -> Path:
    return trials.certain_path(rule, dict(settings), problem)


def _setting_of(attempt: Attempt) -> str:
    problem = attempt.trial.problem
    settings = ", ".join(f"{name} = {value}" for name, value in _shown(attempt.settings).items())
    loss = typeset_formula(problem.objective.name)
    return f"Take the loss {loss} from {_point(problem.start)}, with {settings}."


def _shown(settings: dict[str, Any]) -> dict[str, str]:
    return {k: typeset_number(v) if isinstance(v, float) else str(v) for k, v in settings.items()}


def _parting(attempt: Attempt, rule: Rule, model: Rule) -> str:
    ours, theirs = attempt.path, attempt.models_path
    update = int(ours.differs_from(theirs).argmax())
    both = f"Yours and {name_of(model)}'s" if model.built_in else "Yours and the one asked for"
    agreement = {1: "", 2: " agree at update 1, and"}.get(
        update, f" agree up to update {update - 1}, and"
    )
    if not np.isfinite(ours.positions[update]).all():
        how = "yours gives no number there. Does it divide by 0?"
        how += " `step` is 0 in the first update." * (update == 1 and rule.takes_step)
    elif not np.allclose(ours.lookaheads[update], theirs.lookaheads[update], rtol=1e-6, atol=0):
        yours, its = _told_apart(ours.lookaheads[update], theirs.lookaheads[update])
        how = f"you took the gradient at {yours}, and it takes it at {its}."
    else:
        yours, its = _told_apart(ours.positions[update], theirs.positions[update])
        how = f"from the same gradient you moved to {yours}, and it moves to {its}."
    return f"{both}{agreement} part at update {update}: {how}"


def _told_apart(a: Floats, b: Floats) -> tuple[str, str]:
    """With as many digits as it takes."""
    if len(a) > _MOST_COORDINATES_SHOWN:
        axis = int(np.abs(a - b).argmax())
        first, second = _told_apart(a[[axis]], b[[axis]])
        return f"{first} in coordinate {axis + 1}", second
    digits = next((n for n in range(4, 17) if _point(a, n - 1) != _point(b, n - 1)), 17)
    return _point(a, digits), _point(b, digits)


def _point(x: Floats, digits: int = 4) -> str:
    numbers = ", ".join(typeset_number(value, digits) for value in x)
    return numbers if len(x) == 1 else f"({numbers})"


def _known_slip(rule: Rule, model: Rule, attempts: list[Attempt]) -> str:
    for remark, slip in slips(model):
        if all(_is_like(rule, slip, one) for one in attempts if not one.trial.is_on_screen):
            return remark
    return ""


def _remark(rule: Rule, model: Rule, last: Attempt) -> str:
    shared = _shared_settings(rule, model, last)
    lacks_momentum = model.uses_momentum and "momentum" not in shared.values()
    if lacks_momentum and np.isfinite(last.path.positions).all() and not last.agrees:
        return "Yours does not follow the momentum. Take a parameter `momentum`, and use it."
    moves = np.diff(last.models_path.positions, axis=0)
    if len(moves) and np.allclose(last.path.positions[1], moves[0]):
        return "Yours returns the move. Return the next position: x plus the move."
    if model.built_in:
        for name, value in model.extra_settings.items():
            if value and not trials.name_in(rule, name, model):
                return f"Here {name_of(model)} has `{name}` = {typeset_number(value)}."
    return ""


def _is_like(rule: Rule, slip: Rule, attempt: Attempt) -> bool:
    _, settings = trials.settings_for(attempt.trial, rule, slip)
    in_use = {**rule.settings, **attempt.settings}
    settings |= {name: in_use[name] for name in slip.extra_settings if name in rule.numeric}
    return attempt.path.equals(_known_path(slip, tuple(settings.items()), attempt.trial.problem))


def _shared_settings(rule: Rule, model: Rule, attempt: Attempt) -> dict[str, str]:
    """The model's name for each number that both are given, by the rule's name."""
    known = {trials.name_in(rule, name, model): name for name in ("lr", *model.extra_settings)}
    names = {own: known.get(own, "momentum") for own in attempt.settings if own in rule.numeric}
    return {own: name for own, name in names.items() if name in model.numeric}


def _names_read(rule: Rule) -> set[str]:
    """Without those that a function always sets to a number."""
    nodes = list(ast.walk(parsed(rule.text or "")))
    read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    for line in (line for n in nodes if isinstance(n, ast.FunctionDef) for line in n.body):
        if isinstance(line, ast.Assign) and isinstance(line.value, ast.Constant):
            read.discard(ast.unparse(line.targets[0]))
    return read


def _unfollowed_settings(rule: Rule, model: Rule, attempts: list[Attempt]) -> str:
    """Names the settings that a rule takes, but ignores or has typed in as numbers."""
    shared, read = _shared_settings(rule, model, attempts[0]), _names_read(rule)
    if ignored := [f"`{name}`" for name in shared if name not in read]:
        return (
            f"Yours does not follow {' or '.join(ignored)}. A setting is tried at several values, "
            "so use its name and not a typed number."
        )

    effort = Effort(SPARE_WORK, WORK_IN_UPDATE)

    def agrees_at(attempt: Attempt, name: str, value: float) -> bool:
        own, models = trials.settings_for(attempt.trial, rule, model)
        own[name] = models[shared[name]] = value
        return _attempt(rule, model, attempt.trial, own, models, effort).agrees

    # A number that is typed in only one of a setting's places is right at that one value.
    failed_first = sorted(attempts, key=lambda one: one.agrees)
    for name in (name for name in shared if name != "lr"):
        for value in dict.fromkeys([attempts[0].settings[name], rule.settings[name]]):
            if value and all(agrees_at(one, name, value) for one in failed_first):
                shown = typeset_number(value)
                return f"Yours is right only if `{name}` is {shown}. Is that typed in somewhere?"
    return ""
