"""The programs for Ravine itself."""

from ravine.engine.schedule import is_schedule
from ravine.lab.scene import Scene
from ravine.lab.views.code import traced
from ravine.lab.views.code.problems import (
    GIVEN_OBJECTIVE,
    UPDATES,
    call,
    literals,
    network_call,
    table_call,
)
from ravine.objectives import Formula
from ravine.rules import NETWORK_RULES, Rule


def _method(rule: Rule, name: str, steps: int) -> tuple[list[str], dict[str, object]]:
    """The lines that define a user's rule under this name, and the keywords that run it."""
    usual = NETWORK_RULES[rule.name].own_settings if rule.built_in else {}
    options: dict[str, object] = {"method": repr(rule.name) if rule.built_in else name}
    for key in rule.numeric if rule.trace else rule.settings:
        value = rule.settings[key]
        if key in rule.numeric and is_schedule(value) and not isinstance(value, str):
            options[key] = traced.values(value, steps)
        elif key not in usual or value != usual[key]:
            options[key] = repr(value)
    if rule.built_in:
        return [], options
    if not rule.trace:
        return [
            f"# `{name}` is your rule {rule.name!r}, whose arithmetic cannot be recorded."
        ], options
    return ["\n\n@ravine.rule", *traced.rule_function(rule, name, "np"), "\n"], options


def _with_imports(*lines: str) -> list[str]:
    numpy = any("np." in line for line in lines)
    return [*["import numpy as np"] * numpy, "import ravine\n", *lines]


def run(scene: Scene, rule: Rule, count: str) -> list[str]:
    s, typed = scene.scenario, isinstance(scene.objective, Formula)
    definition, method = _method(rule, "rule", s.steps)
    options = literals(parameters=s.parameters) if s.parameters else {}
    options |= method if s.network else literals(start=s.start) | method
    options |= literals(noise=s.noise, seed=s.seed) if s.noise else {}
    options |= literals(batch_size=s.batch_size, seed=s.seed) if scene.problem.batch_size else {}
    # A schedule's shape depends on the length of the run.
    scheduled = any(is_schedule(rule.settings[name]) for name in rule.numeric)
    options["steps"], row = (s.steps, "updates") if scheduled else ("updates", "-1")
    if s.network:
        return _with_imports(
            count,
            *network_call(scene),
            *definition,
            *call("run = ravine.run", "net", options),
            f'print("loss", run.losses[{row}])',
            f'print("held-out loss", run.held_out_losses[{row}])',
            f'print("held-out accuracy", run.held_out_accuracies[{row}])',
        )
    return _with_imports(
        count,
        *[GIVEN_OBJECTIVE] * (not typed),
        *definition,
        *call("run = ravine.run", repr(s.objective) if typed else "objective", options),
        f'print("position", run.positions[{row}].tolist())',
        f'print("loss", run.losses[{row}])',
    )


def fit(scene: Scene, key: str, rules: dict[str, Rule]) -> list[str]:
    """The whole race, so that its report is the page's. Nothing for settings that `fit` refuses."""
    s, settings = scene.scenario, [rule.settings for rule in rules.values()]
    if not s.table or any(one["lr"] == 0 or one.get("momentum") == 1 for one in settings):
        return []
    lines, listed = [f"updates = {UPDATES}"], []
    for number, rule in enumerate(rules.values(), 1):
        definition, method = _method(rule, f"rule_{number}", s.steps)
        lines += definition
        entry = f"dict({', '.join(f'{name}={value}' for name, value in method.items())})"
        listed.append(f"    {rule.label!r}: {entry},")
    options = {"methods": "methods", **literals(batch_size=s.batch_size, seed=s.seed)}
    return _with_imports(
        *lines,
        *["methods = {", *listed, "}"],
        *table_call(scene, s.table, "fit = ravine.fit", **options, steps="max(updates, 1)"),
        "print(fit)",
        f'print("loss", fit.runs[{rules[key].label!r}].losses[-1 if updates else 0])',
    )
