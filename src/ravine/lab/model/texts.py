"""A scenario's `rules`: texts, which `methods` names by their functions' names."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from ravine import checks, rules
from ravine.rules import Rule
from ravine.rules.text import RuleTextError, TextFunction

MAX_RULES = 10
MAX_CHARACTERS = 20_000
"""Of all the texts together. A link holds them."""
_IN_EVERY_OBJECT = frozenset(
    """constructor hasOwnProperty isPrototypeOf propertyIsEnumerable toLocaleString toString valueOf
    """.split()  # noqa: SIM905
)
"""Of JavaScript's. The page would find these among any method's settings."""

Written = Mapping[str, Rule]
"""By name."""


def listed(value: object) -> object:
    """A lone text stands for a list of one, and a rule that was read from a text for that text."""
    if isinstance(value, str | Rule):
        value = [value]
    if not isinstance(value, list | tuple):
        return value
    if any(callable(one) or (isinstance(one, Rule) and one.text is None) for one in value):
        raise ValueError("It lists texts. A Python function goes in methods")
    return [one.text if isinstance(one, Rule) else one for one in value]


def within_limit(texts: list[str]) -> list[str]:
    if (length := sum(map(len, texts))) > MAX_CHARACTERS:
        raise ValueError(
            f"Together they may have {MAX_CHARACTERS:,} characters, but these have {length:,}"
        )
    return texts


def by_name(texts: Iterable[str]) -> dict[str, Rule]:
    written: dict[str, Rule] = {}
    for text in texts:
        rule = read(text)
        if rule.name in written:
            raise mistake_in_heading(rule, f"Another rule is named `{rule.name}`. Rename this one.")
        written[rule.name] = rule
    return written


def read(text: str) -> Rule:
    """A mistake has its `text`, so that the page knows which rule to mark.

    A function named adam is `own adam`, as in `compare`. Here `adam` is always the built-in rule,
    which may join the race at any time. The page's `keyOf` does the same.
    """
    try:
        rule = rules.rule(text)
    except RuleTextError as error:
        error.text = text
        raise
    for name in (rule.name, *rule.settings):
        if name in _IN_EVERY_OBJECT or name.startswith("__"):
            raise mistake_in_heading(rule, f"A browser keeps `{name:.60}` for itself. Rename it.")
    if not is_built_in(rule.name):
        return rule
    return replace(rule, name=f"own {rule.name}", label=f"own {rule.name}", original=rule)


def is_built_in(name: str) -> bool:
    with suppress(ValueError):
        return rules.get(name).built_in
    return False


def rule_named(name: str, written: Written) -> Rule:
    """One of these, or a built-in one."""
    if name in written:
        return written[name]
    if written and not is_built_in(name):
        hint = checks.suggestion(name, [*written, *rules.ALL_RULES])
        raise ValueError(
            f"Unknown method {name!r:.60}.{hint} Besides the built-in methods, `rules` defines "
            f"{', '.join(written)}."
        )
    return rules.get(name)


def mistake_in_heading(rule: Rule, reason: str) -> RuleTextError:
    assert isinstance(rule.function, TextFunction)
    return rule.function.mistake(reason, rule.function.line)
