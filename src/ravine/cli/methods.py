"""Which methods a command runs, and with which settings."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from ravine import rules
from ravine.checks import Number
from ravine.cli.parsing import assignments, setting
from ravine.rules import RULES, Method, Rule
from ravine.rules.text import MAX_CHARACTERS, RuleTextError


def read_rules(paths: list[Path] | None) -> list[Rule]:
    """Those that --rule names."""
    return [_read_rule(path) for path in paths or ()]


def _read_rule(path: Path) -> Rule:
    try:
        with path.open(encoding="utf-8") as file:
            return rules.rule(file.read(MAX_CHARACTERS + 1))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not in UTF-8. Save it again with that encoding.") from None
    except RuleTextError as error:
        place = f"{path}, line {error.line}" if error.line else str(path)
        raise ValueError(f"{place}: {error.reason}") from None


def extra_settings(
    texts: list[str] | None, methods: Sequence[Method]
) -> dict[str, list[Number | str]]:
    """By name, each value that --with gives."""
    offered = [*RULES.values(), *map(rules.get, methods)]
    known = sorted({name for rule in offered for name in rule.extra_settings})
    values_of: dict[str, list[Number | str]] = {}
    for typed_name, value in assignments("--with", texts):
        name = typed_name.replace("-", "_")
        if name not in known:
            raise ValueError(f"--with takes {', '.join(known)}, not {name!r:.40}.")
        values_of.setdefault(name, []).append(setting(f"--with {name} =", value))
    return values_of


def entries(
    methods: Sequence[Method],
    lr: list[str] | None,
    momentum: list[str] | None,
    own: list[str] | None,
) -> list[dict[str, Any]]:
    """A dict for each run, with its method and its settings.

    A setting that is given once goes to every method that has it. One that is repeated goes to the
    methods in turn. If there is only one method, it is run once for each value.
    """
    values_of: dict[str, list[Number | str]] = {}
    if lr:
        values_of["lr"] = [setting("--lr", text) for text in lr]
    if momentum:
        values_of["momentum"] = [setting("--momentum", text) for text in momentum]
    values_of |= extra_settings(own, methods)
    if len(methods) == 1:
        methods = [*methods] * max(map(len, values_of.values()), default=1)

    runs: list[dict[str, Any]] = [{"method": method} for method in methods]
    for name, values in values_of.items():
        recipients = [run for run in runs if name in rules.get(run["method"]).settings]
        # A setting that no method has is passed on too, for the library to deal with.
        if len(values) == len(runs) or not recipients:
            recipients = runs
        if len(values) not in (1, len(recipients)):
            option = f"--{name}" if name in ("lr", "momentum") else f"--with {name}"
            names = ", ".join(rules.get(method).name for method in methods)
            raise ValueError(f"Give {option} once, or once for each of {names}.")
        for run, value in zip(recipients, cycle(values)):
            run[name] = value
    return runs
