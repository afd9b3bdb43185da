"""From the methods that a caller names to rules with their settings, and defaults for the rest."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ravine import rules, wording
from ravine.checks import Number
from ravine.engine import schedule
from ravine.engine.problem import Problem
from ravine.objectives import Objective
from ravine.rules import RULES, Method, Rule
from ravine.rules.muon import MatrixRule
from ravine.rules.traits import trial_path

DEFAULT_MOMENTUM = 0.9

Methods = Method | Sequence[Method | Mapping[str, Any]] | Mapping[str, Method | Mapping[str, Any]]
"""Names, rules, or dictionaries of a `method` and its settings: in a list, or by label."""


class MethodEntry(NamedTuple):
    """One method to run: a rule, and the settings that the caller gave it."""

    key: str
    label: str
    rule: Rule
    settings: dict[str, Any]


def entries(methods: Methods, **shared: Any) -> list[MethodEntry]:
    """A shared setting goes to each rule that has it, or is a dictionary by method or label."""
    if isinstance(methods, Mapping):
        listed = [_entry(str(label), method) for label, method in methods.items()]
    elif isinstance(methods, Iterable) and not isinstance(methods, str):
        listed = _told_apart([_entry(None, method) for method in methods])
    else:
        listed = [_entry(None, methods)]
    if not listed:
        raise ValueError(f"Name at least one method: {', '.join(RULES)}.")
    for name, setting in shared.items():
        for entry, value in _recipients(name, setting, listed):
            if entry.settings.get(name) is None:
                entry.settings[name] = value
    return listed


def _entry(label: str | None, method: Method | Mapping[str, Any]) -> MethodEntry:
    settings: dict[str, Any] = dict(method) if isinstance(method, Mapping) else {"method": method}
    if "method" not in settings and label is None:
        raise ValueError("Each dictionary in methods needs a method, as in dict(method='adam').")
    rule = rules.get(settings.pop("method", label))
    return MethodEntry(label or rule.name, label or rule.label, rule, settings)


def _told_apart(listed: list[MethodEntry]) -> list[MethodEntry]:
    """The entries, each with a key and a label that no other has."""
    built_in = {entry.key for entry in listed if entry.rule.built_in}
    listed = [_marked_as_own(entry, built_in) for entry in listed]
    listed = [_named_by_settings(entry, listed) for entry in listed]
    for key, times in Counter(entry.key for entry in listed).most_common():
        if times > 1:
            raise ValueError(
                f"{key} is listed {times} times, with nothing to tell the runs apart. Give each "
                "its own settings or label, as in methods={'slow': dict(method='gd', lr=0.01), "
                "...}."
            )
    return listed


def _marked_as_own(entry: MethodEntry, built_in: set[str]) -> MethodEntry:
    """A user's adam beside the built-in one is `own adam`."""
    if entry.rule.built_in or entry.key not in built_in:
        return entry
    return entry._replace(key=f"own {entry.key}", label=f"own {entry.label}")


def _named_by_settings(entry: MethodEntry, listed: list[MethodEntry]) -> MethodEntry:
    """Runs of one method are named after the settings in which they differ, as in `gd, lr 0.1`."""
    twins = [other for other in listed if other.key == entry.key]
    momenta = {str(twin.settings.get("momentum")) for twin in twins}
    if len(momenta) > 1 and not entry.rule.uses_momentum:
        raise ValueError(f"{entry.label} has no momentum to vary.")
    twins_texts = [_setting_texts(twin) for twin in twins]
    suffix = ""
    for name, text in _setting_texts(entry).items():
        if any(texts.get(name) != text for texts in twins_texts):
            suffix += f", {name} {text}"
    return entry._replace(key=entry.key + suffix, label=entry.label + suffix)


def _setting_texts(entry: MethodEntry) -> dict[str, str]:
    return {name: wording.setting(value) for name, value in entry.settings.items()}


def _recipients(
    name: str, setting: Any, listed: list[MethodEntry]
) -> list[tuple[MethodEntry, Any]]:
    """The entries that a shared setting goes to, each with its value."""
    if setting is None and name in ("lr", "momentum"):  # For a rule's own, None may be a value.
        return []
    if not isinstance(setting, Mapping):
        having = [entry for entry in listed if name in entry.rule.settings]
        if not having:  # The first rule gets it, and will refuse it by name.
            having = listed[:1]
        return [(entry, setting) for entry in having]
    pairs = []
    for key, value in setting.items():
        found = [entry for entry in listed if entry.key == key]
        if not found:
            found = [entry for entry in listed if entry.rule.name == rules.get(key).name]
        if not found:
            raise ValueError(f"{name} is given for {key}, which is not among the methods compared.")
        pairs += [(entry, value) for entry in found]
    return pairs


def default_lr(problem: Problem, rule: Rule) -> Number:
    """The loss's own choice, or else half of 1 ÷ its curvature, to two digits."""
    if suggested := problem.objective.step_size(rule, problem.batch_size):
        return suggested
    return wording.rounded(0.5 / problem.steepest, 2)


def usual_lr(problem: Problem, rule: Rule) -> float:
    """The middle of a search: the default for this kind of rule, whatever it is now set to."""
    if rule.built_in:
        kind = rule.name
    elif rule.adaptive:
        kind = "adam"
    else:
        kind = "nesterov"
    return float(default_lr(problem, rules.get(kind)))


def default_momentum(problem: Problem, rule: Rule) -> Number:
    own: Number | None = rule.settings.get("momentum")
    if own is not None:
        return own
    if problem.objective.preset.momentum is not None:
        return problem.objective.preset.momentum
    return DEFAULT_MOMENTUM


def with_matrices(objective: Objective | None, rule: Rule) -> Rule:
    """The rule, knowing the loss's weight matrices if it needs them."""
    if not isinstance(rule, MatrixRule):
        return rule
    if objective is None or objective.matrices is None:
        raise ValueError(
            f"{rule.label} works on weight matrices, so it needs a network as the loss, such as "
            "ravine.network('spirals'). For a PyTorch model, use ravine.torch.objective or "
            "ravine.torch.Muon."
        )
    return replace(rule, matrices=objective.matrices, precision=objective.precision)


def with_default_settings(problem: Problem, rule: Rule, given: Mapping[str, Any]) -> Rule:
    """The rule with every setting chosen."""
    chosen = with_matrices(problem.objective, rule).with_settings(**given)
    if given.get("lr") is None:
        chosen = chosen.with_settings(lr=default_lr(problem, rule))
    if rule.uses_momentum and given.get("momentum") is None:
        chosen = chosen.with_settings(momentum=default_momentum(problem, rule))
    return chosen


@np.errstate(all="ignore")
def check_settings(rule: Rule, **settings: object) -> None:
    """Refuse a constant that is missing, out of range, or makes the rule divide by 0."""
    for name, value in settings.items():
        if value is None:
            raise ValueError(f"{rule.label} has no default for {name}. Give it a value.")
        schedule.check(name, value)
        if value == 1 and name != "lr" and name in rule.numeric and rule.trace:
            usual = trial_path(rule, **{name: 0.5})
            at_one = trial_path(rule, **{name: 1})
            if np.isfinite(usual).all() and not np.isfinite(at_one).all():
                raise ValueError(
                    f"{name} must be below 1 for {rule.label}, which divides by 1 − {name}."
                )


def check_extra_settings(rule: Rule) -> None:
    """For sweeps and fits, which take no schedules."""
    for name in rule.numeric:
        if name in rule.extra_settings:
            refuse_schedules(**{name: rule.settings[name]})
            check_settings(rule, **{name: rule.settings[name]})


def refuse_schedules(**settings: object) -> None:
    for name, value in settings.items():
        if schedule.is_schedule(value):
            raise ValueError(
                f"{name} must be one number here. Only run and compare take schedules."
            )
