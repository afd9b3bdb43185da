"""The losses and settings on which two rules are compared, and the paths that they take there."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ravine.engine.methods import with_matrices
from ravine.engine.problem import Problem, make_problem
from ravine.lab.homework.effort import Effort, MeteredDescent
from ravine.lab.model.scene import Scene
from ravine.objectives.objective import Floats, Mask
from ravine.rules import Rule

MOST_STEPS_ON_SCREEN = 60
TOLERANCE = 1e-9
"""As a share of the distance from the start. An ε of 1e-8 in the wrong place is above it."""
_ROUNDING = 1e-13
"""As a share of the position."""
_NAMES_OF_MOMENTUM = "momentum beta1 beta_1 b1 beta mu gamma β1 β μ γ"
_OTHER_NAMES = {"beta2": "beta_2 b2 β2 rho ρ alpha α", "eps": "epsilon ε"}


class Trial(NamedTuple):
    problem: Problem
    lr: float
    momentum: float
    varies_others: bool = False
    """Whether settings such as beta2 leave their defaults."""
    is_on_screen: bool = False


def on_screen(scene: Scene) -> list[Trial]:
    """The lesson's own loss and settings, if a student could follow the numbers there."""
    lr, momentum = scene.scenario.lr, scene.scenario.momentum
    if not (scene.objective.shows_coordinates and isinstance(lr, float)):
        return []
    if not isinstance(momentum, float):
        return []
    problem = replace(scene.problem, steps=min(scene.problem.steps, MOST_STEPS_ON_SCREEN))
    return [Trial(problem, lr, momentum, is_on_screen=True)]


@cache
def elsewhere() -> list[Trial]:
    """Slopes that are ordinary, tiny and steep, in one to five coordinates.

    One is long, since a slip in a rule of signs, such as Lion, shows only when a sign turns.
    In one the step is too long, since only then does a line search have anything to do.
    """
    coupled = "(x - 1)^2 + 3(y + 0.5)^2 + z^2/4 + x*y + z^4/8"
    steep = "500(a^2 + 2b^2 + 3(c - 1)^2 + (d + a)^2 + u^2/5)"
    return [
        Trial(make_problem("x^2/2 + x^4/20", 1.7, steps=8), 0.23, 0.6),
        Trial(make_problem(coupled, (-1.3, 0.9, 2.1), steps=40), 0.11, 0.83, varies_others=True),
        Trial(make_problem("(x^2 + 7y^2)/10^7", (0.8, -0.3), steps=6), 0.37, 0.35),
        Trial(make_problem("x^2 + x*y + 5y^2", (2.3, -0.6), steps=6), 1.3, 0.45),
        Trial(make_problem(steep, (3, -2, 5, 1, -7), steps=6), 0.0002, 0.95, varies_others=True),
    ]


def settings_for(trial: Trial, rule: Rule, model: Rule) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of a rule, and of the model that it should equal.

    What both have is set alike. What only one has stays at its default.
    """
    models: dict[str, Any] = {**model.settings, "lr": trial.lr}
    own: dict[str, Any] = {"lr": trial.lr}
    for name, default in model.extra_settings.items():
        theirs = name_in(rule, name, model)
        # What the model leaves off, such as weight decay, must be off in the rule by itself.
        if theirs and (default or rule.settings[theirs] is None):
            can_vary = trial.varies_others and theirs in rule.numeric and isinstance(default, float)
            own[theirs] = models[name] = _varied(default) if can_vary else default

    names = [
        name for name in _NAMES_OF_MOMENTUM.split() if name in rule.numeric and name not in own
    ]
    if model.uses_momentum:
        if names or model.settings["momentum"] is None:
            models["momentum"] = trial.momentum
        own |= dict.fromkeys(names[:1], trial.momentum)
    if rule.uses_momentum:
        own["momentum"] = trial.momentum
    return own, models


def name_in(rule: Rule, setting: str, model: Rule) -> str | None:
    """What the rule calls this setting of the model, if it has it."""
    others = _OTHER_NAMES.get(setting, "").split()
    if setting == "beta2" and not model.uses_momentum:
        others += ["beta", "β", "gamma", "γ", "decay"]
    names = [setting, *(name for name in others if name not in model.settings)]
    return next((name for name in names if name in rule.settings), None)


def _varied(default: float) -> float:
    """Another value that makes as much sense. A decay rate stays below 1, and 0 stays off."""
    return default * 0.9 if default > 0.5 else default * 1.5


@dataclass(frozen=True)
class Path:
    positions: Floats
    """A row for the start, and one for each update. They are NaN once the run has failed."""
    lookaheads: Floats
    """Where each update took its gradient."""

    def differs_from(self, model: "Path", tolerance: float = TOLERANCE) -> Mask:
        """For each of the model's rows."""
        theirs = model.positions
        travelled = np.maximum.accumulate(np.abs(theirs - theirs[0]).max(axis=1))
        allowed = tolerance * travelled + _ROUNDING * np.abs(theirs[0]).max()
        with np.errstate(all="ignore"):
            gaps = np.abs(self.positions[: len(theirs)] - theirs).max(axis=1)
        return np.asarray(~(gaps <= allowed))

    def equals(self, model: "Path") -> bool:
        return not self.differs_from(model).any()


def path_of(rule: Rule, settings: dict[str, Any], problem: Problem, effort: Effort) -> Path:
    rule = with_matrices(problem.objective, rule).with_settings(**settings)
    descent = MeteredDescent(problem, rule, effort)
    positions, lookaheads = np.full((2, problem.steps + 1, problem.dimension), np.nan)
    positions[0] = problem.start
    while descent.step < problem.steps and np.isfinite(descent.x).all():
        update = descent.update()
        positions[descent.step] = update.x[:, 0]
        lookaheads[descent.step] = update.lookahead[:, 0]
    return Path(positions, lookaheads)


def certain_path(rule: Rule, settings: dict[str, Any], problem: Problem) -> Path:
    """As far as rounding does not decide it, so that another order of arithmetic takes it too."""
    path = path_of(rule, settings, problem, Effort())
    shift = 1e-15 * np.abs(problem.start).max() * np.cos(np.arange(problem.dimension))
    nudged = replace(problem, given_start=tuple(problem.start + shift))
    is_uncertain = path_of(rule, settings, nudged, Effort()).differs_from(path, TOLERANCE / 1000)
    count = int(is_uncertain.argmax()) if is_uncertain.any() else None
    return Path(path.positions[:count], path.lookaheads[:count])
