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
WORK_IN_UPDATE, SPARE_WORK = 1_500, 10_000


def by_sliders(goal: Goal, scene: Scene) -> Verdict:
    """The verdict on the method that does best."""
    problem = _watched(goal, scene)
    entries = [scene.methods[goal.method]] if goal.method else scene.methods.values()
    runs = [finish(running(problem, entry, keep=[0])) for entry in entries]
    curves = {run.label: Curve(goal, _padded(run.losses, problem.steps)) for run in runs}
    label = min(curves, key=lambda label: curves[label].rank)
    message = f"{label}: " * (len(scene.methods) > 1) + curves[label].describe()
    return right(message) if curves[label].is_met else wrong(message)


@np.errstate(all="ignore")
def by_rule(goal: Goal, scene: Scene, rule: Rule) -> Verdict:
    """A mistake that stops the rule from running raises ValueError."""
    problem = _watched(goal, scene)
    shared = {name: value for name, value in scene.shared.items() if name in rule.settings}
    rule = with_default_settings(problem, rule, shared)
    logged = Logged(**fields_of(problem))
    positions = _positions(logged, rule, goal)
    curve = Curve(goal, problem.objective.values(positions))
    if not curve.is_met:
        return wrong(curve.describe())

    cost = sum(asked.cost for asked in logged.log[: curve.settled])
    if cost > goal.within:
        return wrong(
            f"{curve.describe()} But each gradient counts as an update, and so does each new line "
            f"along which you try the loss. That makes {cost:,}, and the goal is {goal.within:,}."
        )
    effort = Effort(WORK_IN_UPDATE * problem.steps + SPARE_WORK)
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


def _positions(problem: Problem, rule: Rule, goal: Goal) -> Floats:
    """A column for each step, or as many as decide the verdict. They are NaN after a failure."""
    descent = MeteredDescent(problem, rule, Effort(SPARE_WORK, WORK_IN_UPDATE))
    # A line search works hardest once it has arrived. If nothing changes, it will stay there.
    is_timeless = problem.is_deterministic and descent.schedules.are_constant
    can_rest = is_timeless and not (rule.trace or rule.takes_step)
    positions = np.full((problem.dimension, problem.steps + 1), np.nan)
    positions[:, :1] = descent.x
    while descent.step < problem.steps and np.isfinite(descent.x).all():
        before = descent.snapshot() if can_rest else None
        x = descent.update().x
        positions[:, [descent.step]] = x
        if can_rest and descent.snapshot() == before:
            positions[:, descent.step :] = x
            break
        if descent.step == goal.within and not problem.objective.values(x)[0] < goal.below:
            return positions[:, : goal.within + 1]
    return positions


def _watched(goal: Goal, scene: Scene) -> Problem:
    """The problem, for as long as its loss has to stay low. A schedule cannot be made longer."""
    settings = [*scene.shared.values()]
    settings += [value for key in scene.methods for value in scene.settings_of(key).values()]
    if any(map(is_schedule, settings)):
        return scene.problem
    return replace(scene.problem, steps=max(scene.problem.steps, STAY * goal.within))


def _padded(losses: Floats, steps: int) -> Floats:
    return np.pad(losses, (0, steps + 1 - len(losses)), constant_values=np.nan)


@dataclass(frozen=True)
class Curve:
    goal: Goal
    losses: Floats
    """By update, at least up to the goal's. They are not finite once the run has failed."""

    @property
    def settled(self) -> int:
        """The update from which it stays below. If there is none, one more than the last."""
        is_below = np.isfinite(self.losses) & (self.losses < self.goal.below)
        return int(np.flatnonzero(~is_below).max(initial=-1)) + 1

    @property
    def is_met(self) -> bool:
        return self.settled <= self.goal.within

    @property
    def rank(self) -> tuple[int, float]:
        return self.settled, np.nan_to_num(self.losses[self.goal.within], nan=np.inf)

    def describe(self) -> str:
        below, within = typeset_number(self.goal.below), self.goal.within
        stays = f"The loss stays below {below} from update {self.settled:,}."
        if self.is_met:
            return stays
        if not np.isfinite(self.losses).all():
            failure = int(np.isfinite(self.losses).argmin())
            if self.losses[failure - 1] < self.goal.below:
                return (
                    f"The loss gets below {below}, but update {failure:,} gives no number. "
                    "Does it divide by 0 once it has arrived?"
                )
            return f"The run ends at update {failure:,}, where the loss is no longer a number."
        if self.losses[within] < self.goal.below:
            rise = within + int((self.losses[within:] >= self.goal.below).argmax())
            loss = typeset_number(self.losses[rise])
            return (
                f"The loss gets below {below}, but does not stay: at update {rise:,} it is {loss}."
            )
        if self.settled < len(self.losses):
            return f"{stays} The goal is {within:,}."
        loss = typeset_number(self.losses[within])
        return f"After {within:,} updates the loss is {loss}, and the goal is below {below}."
