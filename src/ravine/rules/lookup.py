"""From what a caller passes as a method to a rule."""

import re

from ravine.checks import suggestion
from ravine.rules.form import ALL_RULES, RULES, Rule
from ravine.rules.making import rule

Method = str | Rule
"""A built-in rule's name, or a rule."""


def get(method: Method) -> Rule:
    """The rule with this name, in any case and with a space or `_` for the hyphen."""
    if isinstance(method, Rule):
        # A copy is traced afresh, since what a user's function refers to may have been edited.
        return method if method.is_self_contained else method.untraced_copy()
    if callable(method):
        return rule(method)
    name = re.sub(r"[ _]", "-", str(method).strip().lower())
    if name not in ALL_RULES:
        raise ValueError(
            f"Unknown method {method!r:.60}.{suggestion(name, ALL_RULES)} "
            f"The methods are {', '.join(RULES)}, and muon for a network."
        )
    return ALL_RULES[name]
