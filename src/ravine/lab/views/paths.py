"""The runs themselves: every row, and the parts that each step is made of."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from ravine import rules, theory
from ravine.engine.run import Run
from ravine.lab.scenario import Scenario
from ravine.lab.scene import Scene
from ravine.lab.views import alarms, tables
from ravine.render.data import runs_csv

_AGES_SHOWN = 40


def runs(scene: Scene) -> list[dict[str, object]]:
    """What the main picture needs and no more, since a slider waits for this."""
    scenario = scene.scenario
    if scenario.table:
        return [_alarmed(run) for run in tables.runs(scene)]
    if scenario.parts or len(scenario.axes) == 1:
        return steps(scene)
    return [_outline(run, scenario) for run in scene.compare().runs]


def _alarmed(run: dict[str, Any]) -> dict[str, object]:
    label = rules.get(run["method"]).label
    return run | {"alarm": alarms.failure(label, run["outcome"], run["reason"]), "max_lr": None}


def steps(scene: Scene) -> list[dict[str, object]]:
    scenario = scene.scenario
    return [_outline(run, scenario) | _details(run, scenario) for run in scene.compare().runs]


@np.errstate(all="ignore")
def _outline(run: Run, scenario: Scenario) -> dict[str, object]:
    restarts = bool(run.rule.velocity)
    # A restart zeroes the velocity after the move, so the move is the speed.
    moves = np.diff(run.positions, axis=0) if restarts else run.velocities[1:]
    speeds = np.hypot.reduce(np.abs(moves.T))
    restarted = restarts & (speeds > 0) & ~run.velocities[1:].any(axis=1)
    return {
        "method": run.method,
        **scenario.setting(run.method).model_dump(),
        "steps": run.steps,
        "outcome": run.outcome,
        "reason": run.reason,
        **alarms.stability(run, scenario),
        "overshoots": run.overshoots,
        "restarts": (np.flatnonzero(restarted) + 1).tolist(),
        "positions": run.positions.T[scenario.axes],
        "losses": run.losses,
        "speeds": np.append(0, speeds),
    }


@np.errstate(all="ignore")
def _details(run: Run, scenario: Scenario) -> dict[str, object]:
    rule, setting, axes = rules.get(run.method), scenario.setting(run.method), scenario.axes
    v, g = run.velocities.T[axes], run.gradients.T[axes]
    carries = rule.uses_momentum and bool(rule.family)
    return {
        "velocities": v,
        "lookaheads": run.lookaheads.T[axes],
        "gradients": g,
        "momentum_parts": setting.momentum * v[:, :-1] if carries else np.zeros(g.shape),
        "gradient_parts": -setting.lr * g if rule.family else v[:, 1:],
        "buffers": _buffers(g, setting.momentum * carries)
        if rule.name in rules.CLASSICAL
        else None,
        "lookahead_losses": run.objective.values(run.lookaheads.T) if len(axes) == 1 else None,
    }


def _buffers(gradients: np.ndarray, momentum: float) -> np.ndarray:
    """What torch.optim.SGD keeps in place of the velocity: b ← μb + g."""
    columns = gradients.tolist()
    return np.array([[*accumulate(g, lambda b, g: momentum * b + g, initial=0.0)] for g in columns])


def csv(scene: Scene) -> str:
    return tables.csv(scene) if scene.scenario.table else runs_csv(scene.compare().runs)


def memory(scene: Scene) -> dict[str, object]:
    """Heavy ball's weight for each past gradient, newest first, and the speed they add up to."""
    scenario = scene.scenario
    setting = scenario.setting("heavy-ball")
    weights = theory.gradient_weights(1, setting.momentum, max(scenario.steps, _AGES_SHOWN))[::-1]
    slope = math.hypot(*scene.objective.gradient(scenario.start))
    return {
        "weights": weights[:_AGES_SHOWN],
        "sums": np.append(0, weights.cumsum()),
        "total": theory.terminal_velocity(1, setting.momentum),
        "terminal_speed": theory.terminal_velocity(setting.lr, setting.momentum, slope),
    }
