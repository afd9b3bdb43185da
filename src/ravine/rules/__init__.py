"""Update rules: the form they are written in, the built-in ones, and what their traces tell."""

import re
from dataclasses import replace
from inspect import isfunction

from ravine.checks import suggestion
from ravine.rules import built_in
from ravine.rules.form import CLASSICAL, RULES, Rule, rule

__all__ = ["CLASSICAL", "RULES", "Method", "Rule", "built_in", "get", "rule"]

Method = str | Rule
"""A built-in rule's name, or a rule."""


def get(method: Method) -> Rule:
    """The rule with this name, in any case and with a space or `_` for the hyphen."""
    if isinstance(method, Rule):
        # A copy is traced afresh, since what a user's function refers to may have been edited.
        return method if method.built_in else replace(method)
    if isfunction(method):
        return rule(method)
    name = re.sub(r"[ _]", "-", str(method).strip().lower())
    if name not in RULES:
        raise ValueError(
            f"Unknown method {method!r:.60}.{suggestion(name, RULES)} "
            f"The methods are {', '.join(RULES)}."
        )
    return RULES[name]
