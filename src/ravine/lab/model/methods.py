"""A scenario's methods: from the forms that `compare` takes, and back to rules with settings.

`methods` lists keys. A key is the name of a built-in rule or of one in `rules`, or else a label
whose `own` has a `method`. A second copy of a method that the user has not labelled has a key
such as "gd, 2".
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from ravine import rules
from ravine.engine import schedule
from ravine.engine.methods import MethodEntry, check_settings, default_lr, default_momentum, entries
from ravine.engine.problem import Problem
from ravine.lab.model import texts
from ravine.lab.model.attachments import Attachments, is_attached
from ravine.lab.model.texts import Written
from ravine.objectives.objective import Floats
from ravine.render import palette
from ravine.rules import Rule
from ravine.rules.traits import trial_path
from ravine.wording import typeset_number

SYMBOLS = {
    "lr": "η",
    "momentum": "μ",
    "beta2": "β₂",
    "eps": "ε",
    "weight_decay": "λ",
    "momentum_decay": "ψ",
    "nu": "ν",
    "noise": "σ",
    "step": "k",
}
SHARED = ("lr", "momentum")
"""The settings that have a slider for all methods, and that may follow a schedule."""
Own = Mapping[str, Mapping[str, Any]]
Inks = dict[str, dict[str, str]]


def with_method_keys(
    fields: Mapping[str, Any], attachments: Attachments | None = None
) -> dict[str, Any]:
    """With `methods` as keys and `own`, and a name in place of each rule and Python schedule.
    A rule that was read from a text joins `rules`."""

    def named(settings: Mapping[str, Any]) -> dict[str, Any]:
        coded = [name for name in SHARED if _is_coded(settings.get(name))]
        return {
            **settings,
            **{name: attachments.register(settings[name]) for name in coded if attachments},
        }

    methods = fields.get("methods")
    listed: list[Any] = (
        list(methods) if isinstance(methods, list | tuple | np.ndarray) else [methods]
    )
    if not any(isinstance(one, Mapping | Rule) or callable(one) for one in listed):
        return named(fields)
    own, keys = fields.get("own") or {}, []
    if not isinstance(own, dict) or not all(isinstance(one, dict) for one in own.values()):
        raise ValueError("own must be a dictionary of settings for each method.")
    own, added = dict(own), dict[str, None]()
    for key, _, rule, settings in entries(with_written_rules(fields)):
        rule = rule.with_settings(**{k: v for k, v in settings.items() if k in rule.fixed})
        chosen = {k: v for k, v in settings.items() if v is not None and k not in rule.fixed}
        changed = _changes_to_text(rule)
        if changed is not None and rule.text:
            added[rule.text] = None
            chosen = changed | chosen
            usual_key, rule = rule.name, texts.read(rule.text)
            if key == usual_key:
                key = rule.name  # It may now be "own adam".
        if changed is None and attachments and not rule.built_in:
            chosen["method"] = attachments.register(rule)
        elif key != rule.name or not rule.is_self_contained:
            chosen["method"] = rule.name
        if chosen:
            own[key] = named({**chosen, **own.get(key, {})})
        keys.append(key)
    found = {"methods": keys, "own": own or fields.get("own")}
    if added:
        written = _written_in(fields) | texts.by_name(added)
        found["rules"] = [rule.text for rule in written.values()]
    return named(fields) | found


def _written_in(fields: Mapping[str, Any]) -> dict[str, Rule]:
    listed = texts.listed(fields.get("rules") or [])
    if not isinstance(listed, list) or not all(isinstance(text, str) for text in listed):
        raise ValueError("rules must be a list of texts.")
    return texts.by_name(texts.within_limit(listed))


def with_written_rules(fields: Mapping[str, Any]) -> Any:
    """Its `methods` as `compare` takes them, which knows no name from `rules`."""
    written, methods = _written_in(fields), fields["methods"]

    def resolved(method: object, label: str | None = None) -> object:
        if isinstance(method, Mapping) and (name := method.get("method", label)):
            return {**method, "method": resolved(name)}
        return written.get(method, method) if isinstance(method, str) else method

    if isinstance(methods, Mapping):
        return {label: resolved(method, label) for label, method in methods.items()}
    if isinstance(methods, list | tuple | np.ndarray):
        return [*map(resolved, methods)]
    return resolved(methods)


def _changes_to_text(rule: Rule) -> dict[str, Any] | None:
    """The numbers in which a rule differs from its text. None if a link cannot hold the rule."""
    if rule.text is None:
        return None
    as_written = rules.rule(rule.text).extra_settings
    changed = {k: v for k, v in rule.extra_settings.items() if not np.array_equal(v, as_written[k])}
    return changed if rule.fixed.isdisjoint(changed) else None


def labelled(own: Own) -> dict[str, Mapping[str, Any]]:
    """The entries that say what a label stands for, and so go wherever `methods` goes."""
    return {key: settings for key, settings in own.items() if "method" in settings}


def with_labels(new: Own, old: Own, keys: list[str]) -> dict[str, Mapping[str, Any]]:
    """`new`, in which these keys still stand for what they did, unless it says otherwise."""
    merged = dict(new)
    for key, settings in labelled(old).items():
        if key in keys and "method" not in new.get(key, {}):
            merged[key] = {**settings, **new.get(key, {})}
    return merged


def source_of(key: str, own: Own) -> str:
    """The name of the rule that this key runs."""
    return str(own.get(key, {}).get("method", key))


def rule_of(key: str, own: Own, written: Written, attachments: Attachments) -> Rule:
    name = source_of(key, own)
    if is_attached(name):
        return rules.get(attachments.lookup("method", name))
    return texts.rule_named(name, written)


def entries_by_key(
    keys: list[str], own: Own, shared: Mapping[str, Any], written: Written, attachments: Attachments
) -> dict[str, MethodEntry]:
    listed = [_entry_for(key, own, shared, written, attachments) for key in keys]
    return {entry.key: entry for entry in _with_unique_labels(listed)}


def _entry_for(
    key: str, own: Own, shared: Mapping[str, Any], written: Written, attachments: Attachments
) -> MethodEntry:
    """lr and momentum go in its `settings`, and the other settings into its rule."""
    rule = rule_of(key, own, written, attachments)
    settings = {**shared, **own.get(key, {})}
    settings.pop("method", None)
    chosen = {k: attachments.lookup("schedule", settings.pop(k)) for k in SHARED if k in settings}
    chosen = {name: value for name, value in chosen.items() if name in rule.settings}
    return MethodEntry(key, key, rule.with_settings(**settings), chosen)


def _with_unique_labels(listed: list[MethodEntry]) -> Iterator[MethodEntry]:
    unnamed = [entry for entry in listed if entry.key.split(",")[0] == entry.rule.name]
    labels = {entry.key: _label(entry, unnamed) for entry in unnamed}
    seen: Counter[str] = Counter()
    for entry in listed:
        label = labels.get(entry.key, entry.key)
        seen[label] += 1
        if seen[label] > 1:
            label += f" ({seen[label]})"
        yield entry._replace(label=label)


def _label(entry: MethodEntry, others: list[MethodEntry]) -> str:
    """Runs of one method with no labels are named after the settings in which they now differ."""
    ours = _shown_settings(entry)
    twins = [_shown_settings(one) for one in others if one.rule.name == entry.rule.name]
    apart = [name for name in ours if any(twin.get(name) != ours[name] for twin in twins)]
    return ", ".join([entry.rule.label, *(f"{SYMBOLS.get(k, k)} {ours[k]}" for k in apart)])


def _shown_settings(entry: MethodEntry) -> dict[str, str]:
    settings = entry.rule.extra_settings | entry.settings
    return {name: _shown(value) for name, value in settings.items()}


def _is_coded(setting: object) -> bool:
    return callable(setting) or isinstance(setting, list | tuple | np.ndarray)


def _shown(setting: Any) -> str:
    if _is_coded(setting):
        return "scheduled"
    return typeset_number(setting) if isinstance(setting, float) else str(setting)


def check(entry: MethodEntry, start: Floats, steps: int) -> None:
    """What `compare` would refuse, found without making the run."""
    for name, setting in (entry.rule.extra_settings | entry.settings).items():
        if name in entry.rule.numeric:
            values = [None] if setting is None else schedule.expand(name, setting, steps)
            check_settings(entry.rule, **{name: max(values[:steps])})  # type: ignore[type-var]
    # A text's mistakes are left for its run, which has the real loss and settings.
    if not (entry.rule.is_self_contained or entry.rule.trace):
        trial_path(entry.rule, start[:, None], 1)  # Does it keep to the form?


def unshared(rule: Rule, problem: Problem, momentum_given: bool = False) -> dict[str, float]:
    """The rule's default settings, where they are not the ones that the sliders open with."""
    usual, own = rules.get("heavy-ball"), {}
    lr, momentum = default_lr(problem, rule), default_momentum(problem, rule)
    if rule.adaptive or lr != default_lr(problem, usual):
        own["lr"] = float(lr)
    apart = not momentum_given and momentum != default_momentum(problem, usual)
    if rule.uses_momentum and (rule.adaptive or apart):
        own["momentum"] = float(momentum)
    return own


def is_schedule(setting: object) -> bool:
    return is_attached(setting) or schedule.is_schedule(setting)


@lru_cache(maxsize=64)
def inks(names: tuple[str, ...]) -> list[Inks]:
    """For runs of these rules: by theme, the colours of each one's line and text."""
    themes = zip(palette.inks(names, dark=False), palette.inks(names, dark=True), strict=True)
    return [{"light": light, "dark": dark} for light, dark in themes]


def below_one(rule: Rule) -> list[str]:
    """The settings that must not be 1, so that the page can refuse that at once."""
    return _built_in_below_one(rule.name) if rule.built_in else _below_one(rule)


def _below_one(rule: Rule) -> list[str]:
    refused = list(rule.numeric)
    for name in rule.numeric:
        with suppress(ValueError):
            check_settings(rule, **{name: 1})
            refused.remove(name)
    return refused


@lru_cache
def _built_in_below_one(name: str) -> list[str]:
    return _below_one(rules.get(name))
