"""The run on screen as a whole program for Ravine, PyTorch, optax and Keras."""

from typing import NamedTuple

from ravine.engine.fit import FitRun
from ravine.engine.outcome import Outcome
from ravine.engine.run import Run
from ravine.engine.schedule import is_schedule
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.lab.views.code import loops, muon, own, traced
from ravine.lab.views.code.optimizers import Settings
from ravine.lab.views.code.problems import UPDATES
from ravine.lab.views.network import race, training
from ravine.rules import Rule


class _Run(NamedTuple):
    rule: Rule
    steps: int
    outcome: Outcome


def snippets(scene: Scene) -> dict[str, dict[str, list[str]]]:
    """By method, then by library. The page joins a program's pieces with the number of updates on
    screen, so that the code follows that slider even in a replay."""
    s = scene.scenario
    runs = _runs(scene)
    rules = {key: run.rule for key, run in runs.items()}

    def programs(key: str, run: _Run) -> dict[str, list[str]]:
        rule, count = rules[key], f"updates = {UPDATES}"
        if run.steps < s.steps:
            count = f"updates = min({UPDATES}, {run.steps})  # The run stops there: {run.outcome}."
        given = {name: rule.settings[name] for name in rule.numeric}
        lists = {k: traced.values(v, s.steps) for k, v in given.items() if is_schedule(v)}
        settings: Settings = {
            name: [] if name in lists else float(value) for name, value in given.items()
        }
        opening = [count, *(f"{name} = {text}" for name, text in lists.items())]
        written = {
            "Ravine": own.fit(scene, key, rules) if s.table else own.run(scene, rule, count),
            **{k: loops.program(k, scene, rule, settings, opening) for k in loops.LIBRARIES},
        }
        if rule.built_in and rule.name == "muon":
            written["PyTorch"] = muon.program(scene, settings, count)
        return {k: "\n".join([*lines, ""]).split(UPDATES) for k, lines in written.items() if lines}

    return {key: programs(key, run) for key, run in runs.items()}


def _runs(scene: Scene) -> dict[str, _Run]:
    if scene.scenario.network:
        return {
            key: _Run(training.rule_of(scene, scene.methods[key]), run["steps"], run["outcome"])
            for key, run in race.trained(scene).items()
        }
    runs = tables.traces(scene) if scene.scenario.table else {r.key: r for r in scene.runs}
    return {key: _Run(_as_run(run), run.steps, run.outcome) for key, run in runs.items()}


def _as_run(run: Run | FitRun) -> Rule:
    return run.rule.with_settings(
        lr=run.lr, momentum=run.momentum if run.rule.uses_momentum else None
    )
