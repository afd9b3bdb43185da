"""Whether a run gets its loss below a goal in time, and keeps it there."""

from dataclasses import dataclass, replace

import numpy as np

from ravine.engine.methods import with_default_settings
from ravine.engine.problem import Problem
from ravine.engine.run import running
from ravine.engine.work import finish
from ravine.lab.homework.asking import Logged
from ravine.lab.homework.copies import Success, fields_of
from ravine.lab.homework.effort import Effort, MeteredDescent
from ravine.lab.homework.verdict import Verdict, right, wrong
from ravine.lab.lessons.exercise import Goal
from ravine.lab.model.methods import is_schedule
from ravine.lab.model.scene import Scene
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.wording import typeset_number

STAY = 3
"""A run is watched for this many times the goal's updates, and at least to the lesson's last."""
WORK_IN_UPDATE = 1_000
"""On average over those updates. It covers the copies of the problem too."""


def by_sliders(goal: Goal, scene: Scene) -> Verdict:
    """The verdict on the method that does best."""
    problem = _watched(goal, scene)
    entries = [scene.methods[goal.method]] if goal.method else scene.methods.values()
    runs = [finish(running(problem, entry, keep=[0])) for entry in entries]
    curves = {run.label: Curve(goal, problem.steps, run.losses) for run in runs}
    label = min(curves, key=lambda label: curves[label].rank)
    message = f"{label}: " * (len(scene.methods) > 1) + curves[label].describe()
    return right(message) if curves[label].is_met else wrong(message)


def by_rule(goal: Goal, scene: Scene, rule: Rule) -> Verdict:
    """A mistake that stops the rule from running raises ValueError."""
    problem = _watched(goal, scene)
    shared = {name: value for name, value in scene.shared.items() if name in rule.settings}
    rule = with_default_settings(problem, rule, shared)
    effort = Effort(WORK_IN_UPDATE * problem.steps)

    logged = Logged(**fields_of(problem))
    descent = MeteredDescent(logged, rule, effort)
    columns = [descent.x]
    while descent.step < problem.steps and np.isfinite(descent.x).all():
        columns.append(descent.update().x)
    positions = np.hstack(columns)
    with np.errstate(all="ignore"):
        curve = Curve(goal, problem.steps, problem.objective.values(positions))
    if not curve.is_met:
        return wrong(curve.describe())

    cost = sum(asked.cost for asked in logged.log[: curve.settled])
    if cost > goal.within:
        return wrong(
            f"{curve.describe()} But each gradient counts as an update, and so does each new line "
            f"along which you try the loss. That makes {cost:,}, and the goal is {goal.within:,}."
        )
    success = Success(problem, rule, positions[:, : curve.settled + 1], goal.below, effort)
    if not success.holds_when_moved(goal.within):
        return wrong(
            "It gets there, but not on a copy of this loss that is moved and mirrored. "
            "A rule has to find the minimum from the gradient, wherever that lies."
        )
    if not success.holds_when_nudged():
        return wrong(
            "It gets there, but not from a start nearby. "
            "A rule has to find the minimum from the gradient, and not know how far away it is."
        )
    return right(curve.describe())


def _watched(goal: Goal, scene: Scene) -> Problem:
    """The problem, for as long as its loss has to stay low. A schedule cannot be made longer."""
    settings = [*scene.shared.values()]
    settings += [value for key in scene.methods for value in scene.settings_of(key).values()]
    if any(map(is_schedule, settings)):
        return scene.problem
    return replace(scene.problem, steps=max(scene.problem.steps, STAY * goal.within))


@dataclass(frozen=True)
class Curve:
    goal: Goal
    steps: int
    losses: Floats
    """They are fewer than the steps if the run failed."""

    @property
    def has_failed(self) -> bool:
        return len(self.losses) <= self.steps or not np.isfinite(self.losses[-1])

    @property
    def settled(self) -> int:
        """The update from which it stays below. If there is none, one more than the last."""
        if self.has_failed:
            return self.steps + 1
        return int(np.flatnonzero(~(self.losses < self.goal.below)).max(initial=-1)) + 1

    @property
    def is_met(self) -> bool:
        return self.settled <= self.goal.within

    @property
    def rank(self) -> tuple[int, float]:
        return self.settled, np.inf if self.has_failed else self.losses[self.goal.within]

    def describe(self) -> str:
        below, within = typeset_number(self.goal.below), self.goal.within
        is_below, last = self.losses < self.goal.below, len(self.losses) - 1
        stays = f"The loss stays below {below} from update {self.settled:,}."
        if self.is_met:
            return stays
        if self.has_failed and is_below[-2:].any():
            return (
                f"The loss gets below {below}, but near update {last:,} the run gives no number. "
                "Does it divide by 0 once it has arrived?"
            )
        if self.has_failed:
            return f"The run ends near update {last:,}, where the loss is no longer a number."
        if is_below[: within + 1].any():
            loss = typeset_number(self.losses[self.settled - 1])
            return (
                f"The loss gets below {below} in time, but does not stay: "
                f"at update {self.settled - 1:,} it is {loss}."
            )
        if self.settled <= self.steps:
            return f"{stays} The goal is {within:,}."
        loss = typeset_number(self.losses[within])
        return f"After {within:,} updates the loss is {loss}, and the goal is below {below}."
