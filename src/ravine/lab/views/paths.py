"""The runs themselves: every row, and the parts that each step is made of."""

from itertools import accumulate

import numpy as np

from ravine import rules, theory
from ravine.engine.run import Run
from ravine.lab.scenario import Setting
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.render.data import runs_csv

_AGES_SHOWN = 40


def runs(scene: Scene) -> list[dict[str, object]]:
    scenario = scene.scenario
    if scenario.table:
        return tables.runs(scene)
    return [
        _described(run, scenario.setting(m), scenario.axes) for m, run in scene.compare().items()
    ]


@np.errstate(all="ignore")
def _described(run: Run, setting: Setting, axes: list[int]) -> dict[str, object]:
    rule = rules.get(run.method)
    x, v, g = (rows.T[axes] for rows in (run.positions, run.velocities, run.gradients))
    carries = rule.uses_momentum and not rule.adaptive
    # A restart zeroes the velocity after the move, so the move is the speed.
    moves = np.diff(run.positions, axis=0) if rule.restarts else run.velocities[1:]
    restarted = rule.restarts & moves.any(axis=1) & ~run.velocities[1:].any(axis=1)
    return {
        "method": run.method,
        **setting.model_dump(),
        "steps": run.steps,
        "outcome": run.outcome,
        "reason": run.reason,
        "overshoots": run.overshoots,
        "restarts": (np.flatnonzero(restarted) + 1).tolist(),
        "positions": x,
        "losses": run.losses,
        "speeds": np.append(0, np.hypot.reduce(np.abs(moves), axis=1)),
        "velocities": v,
        "lookaheads": run.lookaheads.T[axes],
        "gradients": g,
        "momentum_parts": setting.momentum * v[:, :-1] if carries else np.zeros(g.shape),
        "gradient_parts": v[:, 1:] if rule.adaptive else -setting.lr * g,
        "buffers": _buffers(g, setting.momentum * carries) if rule.name in theory.METHODS else None,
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
    slope = float(np.linalg.norm(scene.objective.gradient(scenario.start)))
    return {
        "weights": weights[:_AGES_SHOWN],
        "sums": np.append(0, weights.cumsum()),
        "total": theory.terminal_velocity(1, setting.momentum),
        "terminal_speed": theory.terminal_velocity(setting.lr, setting.momentum, slope),
    }
