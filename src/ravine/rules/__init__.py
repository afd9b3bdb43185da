"""Update rules: the form they are written in, the built-in ones, and what their traces tell."""

from ravine.rules import built_in
from ravine.rules.form import ALL_RULES, CLASSICAL, RULES, Rule
from ravine.rules.lookup import Method, get
from ravine.rules.making import rule

__all__ = ["ALL_RULES", "CLASSICAL", "RULES", "Method", "Rule", "built_in", "get", "rule"]
